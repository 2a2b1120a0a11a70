// Handlers that block would otherwise run back to back, while finishes and renewals wait behind them all.
import { nextTurn, realImmediate } from "../support/turn.js";
import { TURN_BUDGET_MS } from "./limits.js";

let turnSpentAt: number | undefined;

/** Gives the next turn of the event loop to wait for, if work has been starting for too long in this one. */
export function waitIfTurnIsSpent(): Promise<void> | undefined {
  if (turnSpentAt === undefined) {
    const immediate = realImmediate();
    if (!immediate) return undefined;
    turnSpentAt = performance.now() + TURN_BUDGET_MS;
    immediate(() => {
      turnSpentAt = undefined;
    });
  }
  // If timers have been faked since, the next turn may never come.
  return performance.now() > turnSpentAt && realImmediate() ? nextTurn() : undefined;
}
