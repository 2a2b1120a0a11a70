import { CallbackError } from "../support/errors.js";
import { startTimer, type Timer, withTimeout } from "../support/time.js";
import type { Claims } from "./held-claims.js";

/** A lease is held until it is lost or times out. Both of those abort its signal, and are final. */
export type LeaseState = { name: "held" } | { name: "lost" | "timedOut"; reason: CallbackError };

/**
 * Why the lease is being renewed: for work, until a queue worker takes over, or until the finish is recorded.
 * In the last case the work has ended, so losing the lease emits no event.
 */
type Purpose = "work" | "handOff" | "record" | "none";

/** How long an unfinished run stays claimed without renewal, unless set. */
export const LEASE_MS = 30_000;

const BACKGROUND = { background: true };
const LONGEST_RETRY_MS = 1000;
const STUCK_AFTER_MS = 15 * 60_000;

/**
 * Renews a run's lease. Every time here is on `performance.now()`, and counts from when a call was sent, so
 * the lease never ends earlier in the store than it does here.
 */
export class Lease {
  state: LeaseState = { name: "held" };
  /** The latest renewal, until the store has answered it. */
  renewal: Promise<void> | undefined;
  readonly owner: string;
  readonly #claims: Claims;
  readonly #leaseMs: number;
  #purpose: Purpose = "work";
  #endsAt: number;
  #timesOutAt: number;
  #stuckAt: number;
  #failures = 0;
  #timer: Timer | undefined;
  #controller: AbortController | undefined;

  constructor(claims: Claims, maxRunMs: number) {
    const { sentAt } = claims;
    this.owner = claims.call.owner;
    this.#claims = claims;
    this.#leaseMs = claims.call.leaseMs;
    this.#endsAt = sentAt + this.#leaseMs;
    this.#timesOutAt = sentAt + maxRunMs;
    this.#stuckAt = claims.call.strictOnceOnly ? sentAt + STUCK_AFTER_MS : Infinity;
    this.#tickAt(sentAt + this.#leaseMs / 3);
    claims.access.unrecorded.addLease(claims.call, this);
  }

  /** Created on first read. Work that reads it may stop early, so its return after an abort is a failure. */
  get signal(): AbortSignal {
    this.#controller ??= new AbortController();
    if (this.state.name !== "held") this.#controller.abort(this.state.reason);
    return this.#controller.signal;
  }

  /** Whether the time that the store last granted is over. */
  get hasRunOut(): boolean {
    return performance.now() >= this.#endsAt;
  }

  /** Whether it has run out while its work goes on or is being settled. Work that is over `maxRunMs` counts as hung. */
  get hasLapsedMidWork(): boolean {
    return this.#isStillWanted && this.hasRunOut && performance.now() < this.#timesOutAt;
  }

  /** Throws unless work may start. Without its lease, it could repeat what another worker is doing. */
  throwUnlessHeld(): void {
    if (this.hasRunOut) this.#lose();
    if (this.state.name !== "held") throw this.state.reason;
  }

  /** Throws if the work took the signal and it has aborted, since a return may then not mean "finished". */
  throwIfAborted(): void {
    this.#controller?.signal.throwIfAborted();
  }

  /**
   * Renews a lease that is over half gone, as after a blocked event loop, since the next work may block too.
   * One that has run out can be renewed too, as long as nobody took it. Gives nothing if there is no need.
   */
  catchUp({ evenIfRunOut = false } = {}): Promise<void> | undefined {
    const leftMs = this.#endsAt - performance.now();
    const isLow = leftMs < this.#leaseMs / 2 && (leftMs > 0 || evenIfRunOut);
    return isLow && this.state.name === "held" ? this.#renew() : undefined;
  }

  /** Puts the time-out off until at least `ms` from now. */
  postponeTimeout(ms: number): void {
    this.#timesOutAt = Math.max(this.#timesOutAt, performance.now() + ms);
  }

  /** Says that a queue worker may take the lease over at any moment. */
  expectTakeover(): void {
    if (this.#purpose === "work") this.#purpose = "handOff";
  }

  /** Says that the work has ended. Renewal goes on in silence, with no time-out, until `stop`. */
  keepForRecord(): void {
    if (this.#purpose === "none") return;
    this.#purpose = "record";
    this.#timesOutAt = Infinity;
    this.#stuckAt = Infinity;
    if (this.state.name === "timedOut") this.#tickAt(0);
  }

  /** Ends renewal. */
  stop(): void {
    this.#purpose = "none";
    clearTimeout(this.#timer);
    this.#claims.access.unrecorded.removeLease(this.#claims.call);
  }

  get #isStillWanted(): boolean {
    return this.#purpose === "work" || this.#purpose === "record";
  }

  get #isForWork(): boolean {
    return this.#purpose === "work" || this.#purpose === "handOff";
  }

  #tickAt(time: number): void {
    clearTimeout(this.#timer);
    const delayMs = Math.ceil(Math.min(time, this.#timesOutAt) - performance.now());
    this.#timer = startTimer(() => this.#tick(), Math.max(delayMs, 0), BACKGROUND);
  }

  #tick(): void {
    const now = performance.now();
    if (now >= this.#timesOutAt) {
      this.#end("timedOut", new CallbackError("run_timed_out", "The run is over maxRunMs."));
      return;
    }
    if (now >= this.#stuckAt) {
      this.#stuckAt = Infinity;
      const message = "A strict run has gone on for 15 minutes, and keeps its lease. Look for a hang.";
      this.#claims.access.events.emit({ code: "run_stuck", message });
    }
    // Set first, so that a renewal that stalls does not hold up the next.
    this.#tickAt(now + this.#leaseMs / 3);
    const renewal = this.#renew().then(() => {
      if (this.renewal === renewal) this.renewal = undefined;
    });
    this.renewal = renewal;
  }

  async #renew(): Promise<void> {
    const sentAt = performance.now();
    const patienceMs = Math.max(this.#endsAt - sentAt, this.#leaseMs / 3);
    try {
      const renewed = await withTimeout(patienceMs, this.#renewOrRetake(), BACKGROUND);
      this.#failures = 0;
      if (renewed) this.#endsAt = Math.max(this.#endsAt, sentAt + this.#leaseMs);
      else this.#onRefused();
    } catch (error) {
      this.#onFailed(error);
    }
  }

  /** A store may have swept a lease that ended, so a refusal does not show that anyone else has the run. */
  async #renewOrRetake(): Promise<boolean> {
    if (await this.#claims.renew(this.#leaseMs, BACKGROUND)) return true;
    return this.#isStillWanted && this.hasRunOut && (await this.#claims.retake());
  }

  #onRefused(): void {
    const wasTakenOver = this.#purpose === "handOff" && !this.hasRunOut;
    if (!wasTakenOver) this.#lose();
    // Work that goes on all the same takes the lease back once it is free.
    if (this.#purpose === "handOff") this.stop();
  }

  #onFailed(error: unknown): void {
    if (this.#isForWork && this.#failures++ === 0) this.#claims.access.fault("renew", error);
    if (this.hasRunOut) this.#lose();
    // Renewal goes on even then: if nobody took over, it still keeps a second run out.
    if (this.#purpose !== "none") {
      this.#tickAt(performance.now() + Math.min(this.#leaseMs / 30, LONGEST_RETRY_MS));
    }
  }

  #lose(): void {
    this.#end("lost", new CallbackError("lease_lost", "The lease was lost. The work may run again."));
  }

  #end(name: "lost" | "timedOut", reason: CallbackError): void {
    if (this.state.name !== "held" || !this.#isForWork) return;
    this.state = { name, reason };
    const code = name === "lost" ? "lease_lost" : "run_timed_out";
    this.#claims.access.events.emit({ code, message: reason.message });
    this.#controller?.abort(reason);
  }
}
