/** Gives a slot back. Calls after the first do nothing. */
export type ReleaseSlot = () => void;

/** Lets a fixed number of runs go on at once, and the rest wait in order. */
export class Slots {
  #free: number;
  readonly #waiting = new Set<() => void>();

  constructor(concurrency: number) {
    this.#free = concurrency;
  }

  /** Takes a slot if one is free, which means that nobody is waiting. */
  takeFree(): ReleaseSlot | undefined {
    if (this.#free === 0) return undefined;
    this.#free--;
    let held = true;
    return () => {
      if (!held) return;
      held = false;
      this.#free++;
      if (this.#waiting.size > 0) this.#waiting.values().next().value?.();
    };
  }

  /** Waits up to `maxWaitMs` for a slot. */
  waitForOne(maxWaitMs: number): Promise<ReleaseSlot | undefined> {
    return new Promise((resolve) => {
      // Called when a slot has just come free, or by the timer when there is none.
      const leave = () => {
        this.#waiting.delete(leave);
        clearTimeout(timer);
        resolve(this.takeFree());
      };
      const timer = setTimeout(leave, maxWaitMs);
      this.#waiting.add(leave);
    });
  }
}
