import { CallbackError } from "../../support/errors.js";
import { sleep } from "../../support/time.js";

// A lost race means that another writer got through, so the next try usually succeeds at once.
const TRIES_WITHOUT_PAUSE = 4;

// The pauses add up to less than a second, well inside the default `storeTimeoutMs`.
const MAX_TRIES = 20;
const MAX_PAUSE_MS = 64;

/** Waits before another try at a contended record. Throws once there have been too many. */
export async function backOff(tries: number, cause?: unknown): Promise<void> {
  if (tries >= MAX_TRIES) {
    const message = `Gave up on a record after ${tries} tries, each of which lost to another writer.`;
    throw new CallbackError("store_unavailable", message, { cause });
  }
  if (tries < TRIES_WITHOUT_PAUSE) return;
  await sleep(Math.random() * Math.min(2 ** (tries - TRIES_WITHOUT_PAUSE), MAX_PAUSE_MS));
}
