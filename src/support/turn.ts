// Taken at load, so that a test's fake timers cannot hold requests up.
const immediate = typeof setImmediate !== "undefined" ? setImmediate : undefined;

/**
 * Makes a queue whose items go to `flush` together, at the end of the event-loop turn that added them.
 * On Workers that would tie one request to another's I/O, so there each item is flushed at once. So it is
 * on Next's edge runtime, which has no `versions` and whose `setImmediate` throws.
 */
export function perTurn<Item>(flush: (items: Item[]) => void): (item: Item) => void {
  if (
    !immediate ||
    !globalThis.process?.versions ||
    globalThis.navigator?.userAgent === "Cloudflare-Workers"
  ) {
    return (item) => flush([item]);
  }
  const items: Item[] = [];
  return (item) => {
    if (items.push(item) === 1) immediate(() => flush(items.splice(0)));
  };
}

/** Makes a function whose promises resolve together, at the end of the turn in which they were asked for. */
export function turnEnd(): () => Promise<void> {
  const wait = perTurn<() => void>((waiting) => {
    for (const resolve of waiting) resolve();
  });
  return () => new Promise(wait);
}
