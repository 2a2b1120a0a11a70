import { CallbackError } from "./errors.js";

/** A value, or a promise of one. */
export type MaybePromise<T> = T | PromiseLike<T>;

/** Does nothing; marks a result or a rejection as knowingly dropped. */
export const ignore = (): void => {};

/** Whether `await` would wait for this value. */
export const isPromise = <T>(value: MaybePromise<T>): value is PromiseLike<T> =>
  typeof (value as PromiseLike<T> | undefined)?.then === "function";

/** The clock, unless set. Looked up on each call, so that fake timers reach it. */
export const systemClock = (): number => Date.now();

/** Resolves after `ms`. */
export const sleep = (ms: number): Promise<void> => new Promise((resolve) => setTimeout(resolve, ms));

/** Rejects if a pending result takes over `ms`. A result that is already there costs no timer. */
export function within<T>(ms: number, result: MaybePromise<T>): MaybePromise<T> {
  if (!isPromise(result)) return result;
  return new Promise((resolve, reject) => {
    const timer = setTimeout(
      () => reject(new CallbackError("store_unavailable", `Timed out after ${ms} ms.`)),
      ms,
    );
    Promise.resolve(result)
      .then(resolve, reject)
      .then(() => clearTimeout(timer));
  });
}

/**
 * Gives `use` of what `call` gives within `ms`, or else `recover` of the error. It makes no promise for a
 * synchronous result: with fast stores, needless promises would be a large part of a callback's cost.
 */
export function tryWithin<T, Used, Recovered>(
  ms: number,
  call: () => MaybePromise<T>,
  use: (value: T) => Used,
  recover: (error: unknown) => MaybePromise<Recovered>,
): MaybePromise<Used | Recovered> {
  try {
    const result = within(ms, call());
    return isPromise(result) ? (result as Promise<T>).then(use).catch(recover) : use(result);
  } catch (error) {
    return recover(error);
  }
}

/** Waits up to `ms` for `work`, whatever comes of it. */
export const waitUpTo = (ms: number, work: unknown): MaybePromise<void> =>
  tryWithin(ms, () => work, ignore, ignore);

/** Waits for `result`, but rejects with the signal's reason as soon as it aborts. */
export function unlessAborted<T>(result: Promise<T>, signal: AbortSignal | undefined): Promise<T> {
  return new Promise((resolve, reject) => {
    const abort = () => reject(signal?.reason);
    if (signal?.aborted) abort();
    signal?.addEventListener("abort", abort);
    result.then(resolve, reject).then(() => signal?.removeEventListener("abort", abort));
  });
}
