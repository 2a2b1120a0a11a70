import type { InBackground } from "../claims/store-access.js";

/** Counts unfinished work: a request's, for the host's `waitUntil`, or a whole receiver's, for `drain()`. */
export class InFlight {
  #count = 0;
  readonly #waiting: (() => void)[] = [];
  readonly #whole: InFlight | undefined;

  /** Work that is counted here is also counted in `whole`. */
  constructor(whole?: InFlight) {
    this.#whole = whole;
  }

  /** Notes work that has begun. */
  begin(): void {
    this.#count++;
    this.#whole?.begin();
  }

  /** Notes work that has ended. */
  end(): void {
    this.#count--;
    while (this.isIdle && this.#waiting.length > 0) this.#waiting.pop()?.();
    this.#whole?.end();
  }

  /** Counts work until it ends. */
  readonly track: InBackground = (work) => {
    this.begin();
    const end = () => this.end();
    work.then(end, end);
  };

  /** Whether nothing is in flight. */
  get isIdle(): boolean {
    return this.#count === 0;
  }

  /** Resolves when the work in flight has ended. Each caller gets its own promise, as Workers require. */
  ended(): Promise<void> {
    return new Promise((resolve) => this.#waiting.push(resolve));
  }
}
