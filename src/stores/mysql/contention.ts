// Keeps one contended or locked row from failing or delaying any call but its own.
import type { Call, Reply } from "../../claims/backend.js";
import { CallbackError } from "../../support/errors.js";
import { ignore } from "../../support/time.js";
import { isContention } from "./errors.js";

// Taken at load, so that a test's fake timers cannot hold requests up.
const realSetTimeout = setTimeout;

/** Resolves after `ms` of real time. */
export const pause = (ms: number): Promise<void> => new Promise((resolve) => realSetTimeout(resolve, ms));

// Together under the default `storeTimeoutMs`. The count bounds the tries where a test has stopped the clock.
const GIVE_UP_AFTER_MS = 2500;
const MAX_TRIES = 30;
const MAX_PAUSE_MS = 200;

const stillLocked = (cause?: unknown) =>
  new CallbackError("store_unavailable", "Another MySQL session is keeping this run's row locked.", {
    cause,
  });

/**
 * Applies calls together. If another writer is in the way, each half is tried again apart from the other.
 * Each call has its own promise, so that none waits for another's retries.
 */
export function retrying(calls: Call[], apply: (calls: Call[]) => Promise<Reply[]>): Promise<Reply>[] {
  const deadline = performance.now() + GIVE_UP_AFTER_MS;

  async function retry(some: Call[], tries: number, error: unknown): Promise<Promise<Reply>[]> {
    if (!isContention(error)) throw error;
    if (tries >= MAX_TRIES || performance.now() > deadline) throw stillLocked(error);
    if (some.length > 1) {
      const middle = Math.ceil(some.length / 2);
      return [...attempt(some.slice(0, middle), tries), ...attempt(some.slice(middle), tries)];
    }
    await pause(Math.random() * Math.min(2 ** tries, MAX_PAUSE_MS));
    return attempt(some, tries + 1);
  }

  function attempt(some: Call[], tries: number): Promise<Reply>[] {
    const replies = apply(some).catch((error) => retry(some, tries, error));
    return some.map(async (_, index) => (await replies)[index] as Reply | Promise<Reply>);
  }
  return attempt(calls, 1);
}

/**
 * Applies a call only once the last for its record has ended. On the user's own sessions a statement waits
 * long for a locked row, and the retries of one run would otherwise fill their pool.
 */
export function oneAtATime(apply: (call: Call) => Promise<Reply>): (call: Call) => Promise<Reply> {
  const underWay = new Map<string, Promise<unknown>>();
  return async (call) => {
    const deadline = performance.now() + GIVE_UP_AFTER_MS;
    while (underWay.has(call.id)) {
      if (performance.now() > deadline) throw stillLocked();
      await Promise.race([underWay.get(call.id), pause(MAX_PAUSE_MS)]);
    }
    const reply = apply(call).finally(() => underWay.delete(call.id));
    underWay.set(call.id, reply.catch(ignore));
    return reply;
  };
}
