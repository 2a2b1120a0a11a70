// How long the adapters wait for a body, and how much of a refused one they throw away.

/** The most of a refused body that is read and thrown away, so that its sender gets the answer. */
export const DISCARD_BYTES = 8 * 1024 * 1024;

/** The longest wait for those bytes. */
export const DISCARD_SECONDS = 2;

/** How long a stream may stay silent from the start before it is taken for one that a parser used up. */
export const FIRST_CHUNK_SECONDS = 5;

/**
 * Gives the result of `work`, or `undefined` once the time is up. The seconds are counted one by one, so
 * that a blocked event loop, which also holds up the body, costs at most one of them.
 */
export function waitSeconds<T>(seconds: number, work: Promise<T>): Promise<T | undefined> {
  let timer: ReturnType<typeof setTimeout>;
  const timeUp = new Promise<undefined>((resolve) => {
    const countDown = (left: number) => {
      if (left > 0) timer = setTimeout(countDown, 1000, left - 1);
      else resolve(undefined);
    };
    countDown(seconds);
  });
  return Promise.race([work, timeUp]).finally(() => clearTimeout(timer));
}
