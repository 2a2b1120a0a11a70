import { storeError } from "./errors.js";
import { GRACE_MS, LATE_MS } from "./limits.js";

/** A value, or a promise of one. */
export type MaybePromise<T> = T | PromiseLike<T>;

/** Does nothing; marks a result or a rejection as knowingly dropped. */
export const ignore = (): void => {};

/** Whether `await` would wait for this value. */
export const isPromise = <T>(value: MaybePromise<T>): value is PromiseLike<T> =>
  typeof (value as Partial<PromiseLike<T>> | undefined)?.then === "function";

/** The wall clock, unless set. Looked up on each call, so that fake timers reach it. */
export const systemClock = (): number => Date.now();

/** What `setTimeout` gives: an object on Node, a number on the web. */
export type Timer = ReturnType<typeof setTimeout>;

/** Calls `action` after `ms`. */
export function startTimer(action: () => void, ms: number, background?: boolean): Timer {
  const timer = setTimeout(action, ms);
  if (background) timer.unref?.();
  return timer;
}

/** Resolves after `ms`. */
export const sleep = (ms: number, background?: boolean): Promise<void> =>
  new Promise((resolve) => startTimer(resolve, ms, background));

/** The error for a call that took too long. */
export const timedOut = (ms: number): Error => storeError(`Timed out after ${Math.ceil(ms)} ms.`);

/**
 * Gives `result`, or rejects with what `onTimeout` gives if it takes over `ms`. A result that is already there
 * costs no timer.
 */
export function withTimeout<T>(
  ms: number,
  result: MaybePromise<T>,
  background?: boolean,
  onTimeout: (ms: number) => Error = timedOut,
): MaybePromise<T> {
  if (!isPromise(result)) return result;
  return new Promise((resolve, reject) => {
    const dueAt = performance.now() + ms;
    const giveUp = () => reject(onTimeout(ms));
    const onDue = () => {
      const lateMs = performance.now() - dueAt;
      // Timers fire before I/O is read, so even one that is barely late may have the reply waiting behind it.
      if (lateMs > 0) timer = startTimer(giveUp, lateMs > LATE_MS ? GRACE_MS : 0, background);
      else giveUp();
    };
    let timer = startTimer(onDue, ms, background);
    Promise.resolve(result)
      .then(resolve, reject)
      .then(() => clearTimeout(timer));
  });
}

/** Waits up to `ms` for `work`, whatever comes of it. */
export const waitUpTo = (ms: number, work: Promise<unknown>): PromiseLike<void> =>
  (withTimeout(ms, work) as Promise<unknown>).then(ignore, ignore);

/** Waits for `result`, but rejects with the signal's reason as soon as it aborts. */
export function unlessAborted<T>(result: Promise<T>, signal: AbortSignal | undefined): Promise<T> {
  return new Promise((resolve, reject) => {
    const abort = () => reject(signal?.reason);
    if (signal?.aborted) abort();
    signal?.addEventListener("abort", abort);
    result.then(resolve, reject).then(() => signal?.removeEventListener("abort", abort));
  });
}
