import type { InBackground } from "../claims/insist.js";
import type { CallbackRequest } from "../protocol/request.js";
import { ignore } from "../support/time.js";
import type { InFlight } from "./in-flight.js";

/**
 * Keeps the process and the host alive until a request's work has ended. It is apart from the request so
 * that a finish which waits out an outage does not keep a body in memory.
 */
export class Lifetime {
  readonly #inFlight: InFlight;
  #parts = 0;
  #releaseHost = ignore;

  constructor(inFlight: InFlight) {
    this.#inFlight = inFlight;
  }

  /** Hands the host one promise for all of the work. Gives `false` if the host refuses it. */
  extendHost(waitUntil: NonNullable<CallbackRequest["waitUntil"]>): boolean {
    const ended = new Promise<void>((resolve) => {
      this.#releaseHost = resolve;
    });
    try {
      Promise.resolve(waitUntil(ended)).catch(ignore);
      return true;
    } catch {
      return false;
    }
  }

  /** Notes a part of the work that has begun. */
  begin(): void {
    this.#parts++;
    this.#inFlight.begin();
  }

  /** Notes a part of the work that has ended. */
  end(): void {
    if (--this.#parts === 0) this.#releaseHost();
    this.#inFlight.end();
  }

  /** Takes a part that goes on after the answer. */
  readonly inBackground: InBackground = (work) => {
    this.begin();
    const end = () => this.end();
    work.then(end, end);
  };
}
