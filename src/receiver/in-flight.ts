/** Counts unfinished work: a request's, for the host's `waitUntil`, or a whole receiver's, for `drain()`. */
export interface InFlight {
  /** Notes work that has begun, with 1, or ended, with -1. */
  add(change: 1 | -1): void;
  /** Resolves when the work in flight has ended, if there is any. Each caller gets its own promise, as Workers require. */
  ended(): Promise<void> | undefined;
}

/** Starts a count. Work that is counted here is also counted in `whole`. */
export function countInFlight(whole?: InFlight): InFlight {
  const waiting: (() => void)[] = [];
  let count = 0;
  return {
    add(change) {
      count += change;
      while (count === 0 && waiting.length > 0) waiting.pop()?.();
      whole?.add(change);
    },
    ended: () => (count > 0 ? new Promise((resolve) => waiting.push(resolve)) : undefined),
  };
}
