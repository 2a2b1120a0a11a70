import { CallbackError } from "../support/errors.js";
import { sleep, unlessAborted } from "../support/time.js";
import type { Transport } from "./send-report.js";

/** How a report is sent. */
export interface ReportOptions {
  /** Stops the report and its retries. The claims are settled all the same. */
  signal?: AbortSignal | undefined;
  /** Replaces the global `fetch`. */
  fetch?: ((url: string, init: RequestInit) => Promise<Response>) | undefined;
}

/** Posts through the caller's `fetch`, and stops at the caller's signal. */
export const transportFor = ({ signal, fetch: send = fetch }: ReportOptions): Transport => ({
  post(url, { signal: timeout, ...init }) {
    signal?.throwIfAborted();
    const sent = send(url, { ...init, signal: signal ? AbortSignal.any([timeout, signal]) : timeout });
    // A replacement for fetch may ignore its signal. Each source is raced, because AbortSignal.any holds them
    // weakly, and Node can collect a timeout that has no listener of its own.
    return unlessAborted(unlessAborted(sent, timeout), signal);
  },
  pause: (ms) =>
    unlessAborted(sleep(ms), signal).catch((cause) => {
      throw new CallbackError("report_failed", "The completion report was aborted.", { cause });
    }),
});
