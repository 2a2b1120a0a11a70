import { CallbackError } from "../support/errors.js";
import type { Emit } from "../support/events.js";
import type { StoreClaim } from "./held-claims.js";

/** A run's lease while it is being renewed. */
export interface Lease {
  /** Made on first use, which also tells us that the work may stop early. */
  signal(): AbortSignal;
  /**
   * Throws after an abort, if the work took the signal (a return may then not mean "finished") or if
   * `starting` says that it has yet to run.
   */
  throwIfAborted(starting?: boolean): void;
  /** Ends renewal. */
  stop(): void;
}

const LOST = "The lease was lost. The work may run again.";

/** Renews a lease until it is stopped or lost, or `remainingMs` runs out. Those last two abort its signal. */
export function keepLease(
  renew: StoreClaim["renew"],
  leaseMs: number,
  remainingMs: (elapsedMs: number) => number,
  emit: Emit,
): Lease {
  let timer: ReturnType<typeof setTimeout> | undefined;
  let controller: AbortController | undefined;
  let reason: CallbackError | undefined;
  let endsAtMs = leaseMs;
  const startedAt = performance.now();

  function stop(): void {
    clearTimeout(timer);
    timer = undefined;
  }

  function abort(code: "lease_lost" | "run_timed_out", message: string): void {
    if (reason) return;
    reason = new CallbackError(code, message);
    emit({ code, message });
    controller?.abort(reason);
  }

  // Time is summed from the timers, so that a step of the wall clock cannot cut a run short.
  function schedule(elapsedMs: number): void {
    // A third of the lease leaves room for one failed renewal.
    const delay = Math.min(Math.ceil(leaseMs / 3), remainingMs(elapsedMs));
    timer =
      delay > 0
        ? setTimeout(tick, delay, elapsedMs + delay)
        : void abort("run_timed_out", "The run is over maxRunMs.");
    timer?.unref?.();
  }

  async function tick(elapsedMs: number): Promise<void> {
    schedule(elapsedMs);
    if (!timer) return;
    // Renewal goes on after this abort: if nobody took over, it still keeps a second run out.
    if (elapsedMs >= endsAtMs) abort("lease_lost", LOST);
    const renewed = await renew(leaseMs);
    if (renewed) endsAtMs = elapsedMs + leaseMs;
    if (renewed === false && timer) {
      stop();
      abort("lease_lost", LOST);
    }
  }

  schedule(0);
  return {
    signal() {
      controller ??= new AbortController();
      if (reason) controller.abort(reason);
      return controller.signal;
    },
    throwIfAborted(starting) {
      // No timer has fired yet in a process that was frozen until now, as some hosts do after the answer.
      if (starting && performance.now() - startedAt > endsAtMs) abort("lease_lost", LOST);
      if (reason && (starting || controller)) throw reason;
    },
    stop,
  };
}
