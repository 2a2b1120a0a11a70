import { CallbackError } from "../support/errors.js";
import { emit } from "../support/events.js";
import { startTimer, type Timer, withTimeout } from "../support/time.js";
import { BACKGROUND } from "../support/waiting.js";
import type { Call } from "./backend.js";
import { renewOrRetake } from "./held-claims.js";
import { LONGEST_RENEWAL_PAUSE_MS, STUCK_AFTER_MS } from "./limits.js";
import { emitFault, type StoreAccess } from "./store-access.js";

/**
 * Why the lease is being renewed: for work, until a queue worker takes over, or until the finish is recorded.
 * In the last case the work has ended, so losing the lease emits no event.
 */
type Purpose = "work" | "handOff" | "record" | "none";

/** A run's lease, which renews itself until it is stopped. */
export interface Lease {
  /** Work that takes the signal may stop early, so its return after an abort is a failure. */
  takeSignal(): AbortSignal;
  /**
   * Throws if the lease is lost or has timed out. Else, unless more than this share of it is left, gives a renewal
   * to wait for. An expired lease, as after a blocked event loop, can be renewed as long as nobody took it.
   */
  ensure(share: number): Promise<void> | undefined;
  /** Throws if the work took the signal and it has aborted. */
  throwIfAborted(): void;
  /** Says that the work is deferred until `deadline`. After a hand-off, a worker may take over at any moment. */
  defer(deadline: number, isHandOff: boolean): void;
  /** Says that the work has ended. Renewal goes on in silence, with no time-out, until `stop`. */
  keepForRecord(): void;
  /** Ends renewal. */
  stop(): void;
}

/**
 * Starts renewing the lease of a claim that was sent at `claimedAt`. Every time here is on `performance.now()`,
 * and counts from when a call was sent, so the lease never ends earlier in the store than it does here.
 */
export function holdLease(access: StoreAccess, claim: Call, claimedAt: number, maxRunMs: number): Lease {
  const { leaseMs } = claim;
  const { leases } = access.unrecorded;
  /** Unset while it is held. Else it is lost or has timed out: both abort its signal, and are final. */
  let abortReason: CallbackError | undefined;
  /** Made when the work takes its signal. */
  let controller: AbortController | undefined;
  let purpose: Purpose = "work";
  let expiresAt = claimedAt + leaseMs;
  let timesOutAt = claimedAt + maxRunMs;
  let stuckAt = claim.strictOnceOnly ? claimedAt + STUCK_AFTER_MS : Infinity;
  let failures = 0;
  let timer: Timer | undefined;

  const isExpired = () => performance.now() >= expiresAt;
  const isForWork = () => purpose === "work" || purpose === "handOff";
  const isExpiredButNeeded = () => (purpose === "work" || purpose === "record") && isExpired();
  // Work that is over `maxRunMs` counts as hung, and keeps no retry out.
  const ownerIfExpired = () =>
    isExpiredButNeeded() && performance.now() < timesOutAt ? claim.owner : undefined;

  function end(code: "lease_lost" | "run_timed_out", message: string): void {
    if (abortReason || !isForWork()) return;
    abortReason = new CallbackError(code, message);
    emit(access, { code, message });
    controller?.abort(abortReason);
  }

  const lose = () => end("lease_lost", "The lease was lost.");

  function stop(): void {
    purpose = "none";
    clearTimeout(timer);
    if (leases.get(claim.id) === ownerIfExpired) leases.delete(claim.id);
  }

  function tickAt(time: number): void {
    clearTimeout(timer);
    const delayMs = Math.ceil(Math.min(time, timesOutAt) - performance.now());
    timer = startTimer(tick, Math.max(delayMs, 0), BACKGROUND);
  }

  function tick(): void {
    const now = performance.now();
    if (now >= timesOutAt) {
      end("run_timed_out", "The run is over maxRunMs.");
      return;
    }
    if (now >= stuckAt) {
      stuckAt = Infinity;
      const message = "A strict run is over 15 minutes. Check for a hang.";
      emit(access, { code: "run_stuck", message });
    }
    // Set first, so that a renewal that stalls does not hold up the next.
    tickAt(now + leaseMs / 3);
    renew();
  }

  async function renew(): Promise<void> {
    const sentAt = performance.now();
    try {
      const renewed = await withTimeout(
        Math.max(expiresAt - sentAt, leaseMs / 3),
        renewOrRetake(access, claim, isExpiredButNeeded),
        BACKGROUND,
      );
      failures = 0;
      if (renewed) expiresAt = Math.max(expiresAt, sentAt + leaseMs);
      else {
        // A hand-off's lease that has not expired was taken over by a worker.
        if (purpose !== "handOff" || isExpired()) lose();
        // Work that goes on all the same takes the lease back once it is free.
        if (purpose === "handOff") stop();
      }
    } catch (error) {
      if (isForWork() && failures++ === 0) emitFault(access, "renew", error);
      if (isExpired()) lose();
      // Renewal goes on even then: if nobody took over, it still keeps a second run out.
      if (purpose !== "none") tickAt(performance.now() + Math.min(leaseMs / 30, LONGEST_RENEWAL_PAUSE_MS));
    }
  }

  tickAt(claimedAt + leaseMs / 3);
  leases.set(claim.id, ownerIfExpired);

  return {
    takeSignal() {
      controller ??= new AbortController();
      if (abortReason) controller.abort(abortReason);
      return controller.signal;
    },
    ensure(share) {
      if (abortReason) throw abortReason;
      return isForWork() && expiresAt - performance.now() <= share * leaseMs ? renew() : undefined;
    },
    throwIfAborted: () => controller?.signal.throwIfAborted(),
    defer(deadline, isHandOff) {
      timesOutAt = Math.max(timesOutAt, deadline);
      if (isHandOff) purpose = "handOff";
    },
    keepForRecord() {
      if (purpose === "none") return;
      purpose = "record";
      timesOutAt = Infinity;
      stuckAt = Infinity;
      // A lease that timed out has no timer, so start one again.
      if (abortReason) tickAt(0);
    },
    stop,
  };
}
