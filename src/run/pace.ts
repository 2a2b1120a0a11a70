// Handlers that block would otherwise run back to back, while finishes and renewals wait behind them all.
import { realImmediate } from "../support/turn.js";

const TURN_BUDGET_MS = 20;

let firstStartOfTurn: number | undefined;

function endTurn(): void {
  firstStartOfTurn = undefined;
}

/** Whether work has been starting for so long in this turn of the event loop that the next should wait. */
export function isTurnSpent(): boolean {
  if (firstStartOfTurn !== undefined) {
    return performance.now() - firstStartOfTurn > TURN_BUDGET_MS && realImmediate() !== undefined;
  }
  const immediate = realImmediate();
  if (immediate) {
    firstStartOfTurn = performance.now();
    immediate(endTurn);
  }
  return false;
}
