/** Gives a slot back. Calls after the first do nothing. */
export type ReleaseSlot = () => void;

/** Takes a slot: at once if one is free, which means that nobody is waiting, and else within `maxWaitMs` or never. */
export type TakeSlot = () => ReleaseSlot | Promise<ReleaseSlot | undefined>;

/** Lets a fixed number of runs go on at once, and the rest wait in order. */
export function createSlots(concurrency: number, maxWaitMs: number): TakeSlot {
  const waiting = new Set<() => void>();
  let free = concurrency;

  function takeFree(): ReleaseSlot | undefined {
    if (free === 0) return undefined;
    free--;
    let held = true;
    return () => {
      if (!held) return;
      held = false;
      free++;
      waiting.values().next().value?.();
    };
  }

  return () =>
    takeFree() ??
    new Promise((resolve) => {
      // Called when a slot has just come free, or by the timer when there is none.
      const leave = () => {
        waiting.delete(leave);
        clearTimeout(timer);
        resolve(takeFree());
      };
      const timer = setTimeout(leave, maxWaitMs);
      waiting.add(leave);
    });
}
