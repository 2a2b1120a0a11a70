import { ignore, unlessAborted } from "../support/time.js";

const HOUR_MS = 3_600_000;

/** Counts a receiver's work, for `drain()`. It keeps no promises: Workers forbid sharing one between requests. */
export class InFlight {
  #count = 0;
  readonly #draining = new Set<() => void>();

  /** Notes work that has begun. */
  begin(): void {
    this.#count++;
  }

  /** Notes work that has ended. */
  end(): void {
    if (--this.#count > 0) return;
    for (const drained of this.#draining) drained();
  }

  /** Resolves once nothing is in flight. Rejects with the signal's reason if it aborts first. */
  async drain(signal: AbortSignal | undefined): Promise<void> {
    if (this.#count === 0) return;
    let drained = ignore;
    const idle = new Promise<void>((resolve) => {
      drained = resolve;
    });
    this.#draining.add(drained);
    // Retries in the background do not keep a process alive, unless someone is waiting for them.
    const keepAlive = setInterval(ignore, HOUR_MS);
    try {
      await unlessAborted(idle, signal);
    } finally {
      clearInterval(keepAlive);
      this.#draining.delete(drained);
    }
  }
}
