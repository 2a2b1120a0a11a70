import { sleep, withTimeout } from "../support/time.js";
import type { Call } from "./backend.js";
import type { Ledger } from "./ledger.js";

/** Takes work that goes on after the answer, so that `drain()` and the host's `waitUntil` cover it. */
export type InBackground = (work: Promise<void>) => void;

// Long enough to ride out a failover. After that, an answer of 200 is the best guard against a retry.
const HOLD_ANSWER_MS = 3000;
const FIRST_PAUSE_MS = 50;
// Short, because after a long outage this write races a retry that has reached another process.
const LONGEST_PAUSE_MS = 500;

async function retryForEver(ledger: Ledger, call: Call): Promise<void> {
  ledger.unrecorded.stuck++;
  for (let pauseMs = FIRST_PAUSE_MS; ; pauseMs = Math.min(2 * pauseMs, LONGEST_PAUSE_MS)) {
    await sleep(pauseMs, { background: true });
    try {
      await ledger.send(call, { background: true });
      break;
    } catch {
      // The first failure has an event. One for each try would flood the log.
    }
  }
  ledger.unrecorded.stuck--;
}

/**
 * Makes a write that must never be lost, and calls `onLanded` when the store has it. If the store is away,
 * this gives `false` after a few seconds, and the write is tried in the background for as long as the
 * process lives.
 */
export async function insist(
  ledger: Ledger,
  call: Call,
  inBackground: InBackground,
  onLanded: () => void,
): Promise<boolean> {
  const holdUntil = performance.now() + HOLD_ANSWER_MS;
  try {
    await ledger.send(call);
    onLanded();
    return true;
  } catch (error) {
    const landed = retryForEver(ledger, call).then(onLanded);
    inBackground(landed);
    try {
      await withTimeout(Math.max(holdUntil - performance.now(), 0), landed);
      return true;
    } catch {
      ledger.fault(call, error);
      return false;
    }
  }
}
