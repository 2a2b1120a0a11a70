// Turns of the event loop. Nothing here waits on a test's fake timers, since the test may never advance them.
import { isOwnProcess } from "./runtime.js";
import { sleep } from "./time.js";

type Immediate = (action: () => void) => unknown;

// Vitest's and Jest's fakes have `clock`; Jest's legacy ones are mock functions.
const isReal = (timer: object | undefined) => timer && !("clock" in timer || "_isMockFunction" in timer);

const immediateAtLoad: Immediate | undefined = globalThis.setImmediate;

/** The real `setImmediate`, if there is one. Not on Workers, where it would cross the I/O of requests. */
export const realImmediate = (): Immediate | undefined =>
  isOwnProcess() ? [immediateAtLoad, globalThis.setImmediate].find(isReal) : undefined;

/** Resolves once pending I/O has had a turn. */
export async function nextTurn(): Promise<void> {
  const immediate = realImmediate();
  if (immediate) await new Promise<void>((resolve) => immediate(resolve));
  else if (isReal(setTimeout)) await sleep(0);
}

/**
 * Makes a queue whose items go to `flush` together at the end of the turn, or on Workers one by one. The first
 * `enough` of a turn go at once.
 */
export function perTurn<Item>(flush: (items: Item[]) => void, enough = Infinity): (item: Item) => void {
  if (!isOwnProcess()) return (item) => flush([item]);
  const items: Item[] = [];
  let addedThisTurn = 0;
  function flushAll(): void {
    addedThisTurn = 0;
    if (items.length > 0) flush(items.splice(0));
  }
  return (item) => {
    items.push(item);
    if (++addedThisTurn === enough) flush(items.splice(0));
    if (addedThisTurn > 1) return;
    const immediate = realImmediate();
    if (immediate) immediate(flushAll);
    else Promise.resolve().then(flushAll);
  };
}

/** Makes a function whose promises resolve together, at the end of the turn in which they were asked for. */
export function turnEnd(): () => Promise<void> {
  const wait = perTurn<() => void>((waiting) => {
    for (const resolve of waiting) resolve();
  });
  return () => new Promise(wait);
}
