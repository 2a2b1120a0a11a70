import { sleep, withTimeout } from "../support/time.js";
import { BACKGROUND } from "../support/waiting.js";
import type { Call } from "./backend.js";
import { FIRST_WRITE_PAUSE_MS, HOLD_ANSWER_MS, LONGEST_WRITE_PAUSE_MS } from "./limits.js";
import { emitFault, type StoreAccess, send } from "./store-access.js";

/** What follows a write. It is waited for with the write, and never rejects. */
export type OnStored = () => void | Promise<void>;

async function retryForEver(access: StoreAccess, call: Call): Promise<void> {
  access.unrecorded.retrying++;
  for (let pauseMs = FIRST_WRITE_PAUSE_MS; ; pauseMs = Math.min(2 * pauseMs, LONGEST_WRITE_PAUSE_MS)) {
    await sleep(pauseMs, BACKGROUND);
    try {
      await send(access, call, BACKGROUND);
      break;
    } catch {
      // The first failure has an event. One for each try would flood the log.
    }
  }
  access.unrecorded.retrying--;
}

/**
 * Makes a write that must never be lost, and calls `onStored` when the store has it. If the store is away,
 * this resolves after a few seconds, and the write is tried in the background for as long as the
 * process lives.
 */
export async function writeUntilStored(access: StoreAccess, call: Call, onStored: OnStored): Promise<void> {
  const holdUntil = performance.now() + HOLD_ANSWER_MS;
  try {
    await send(access, call);
    return onStored();
  } catch (error) {
    const stored = retryForEver(access, call).then(onStored);
    access.inBackground(stored);
    try {
      await withTimeout(Math.max(holdUntil - performance.now(), 0), stored);
    } catch {
      emitFault(access, "finish", error);
    }
  }
}
