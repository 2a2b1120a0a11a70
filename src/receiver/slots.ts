/** Lets a fixed number of runs go on at once, and the rest wait in order. */
export class Slots {
  #free: number;
  readonly #waiting = new Set<() => void>();

  constructor(concurrency: number) {
    this.#free = concurrency;
  }

  /** Takes a slot if one is free, which means that nobody is waiting. */
  takeFree(): boolean {
    if (this.#free === 0) return false;
    this.#free--;
    return true;
  }

  /** Waits for a slot, and gives whether one was taken within `maxWaitMs`. */
  waitForOne(maxWaitMs: number): Promise<boolean> {
    return new Promise((resolve) => {
      const leave = (admitted: boolean) => {
        this.#waiting.delete(admit);
        clearTimeout(timer);
        resolve(admitted);
      };
      const admit = () => leave(true);
      const timer = setTimeout(leave, maxWaitMs, false);
      this.#waiting.add(admit);
    });
  }

  /** Passes a slot to whoever has waited longest, or frees it. */
  release(): void {
    if (this.#waiting.size === 0) this.#free++;
    else this.#waiting.values().next().value?.();
  }
}
