import type { CallbackCompletionTarget } from "../protocol/envelope.js";
import { CallbackError } from "../support/errors.js";
import { sleep, unlessAborted } from "../support/time.js";
import { type Post, sendReport } from "./send-report.js";
import type { Settlement } from "./settle.js";

/** How a report is sent. */
export interface ReportOptions {
  /** Stops the report and its retries. The claims are settled all the same. */
  signal?: AbortSignal | undefined;
  /** Replaces the global `fetch`. */
  fetch?: ((url: string, init: RequestInit) => Promise<Response>) | undefined;
}

/** Reports through the caller's `fetch`, until the caller's signal. Waits for the run's record either way. */
export async function reportWithOptions(
  target: CallbackCompletionTarget,
  settlement: Settlement,
  { signal, fetch: userFetch = fetch }: ReportOptions,
): Promise<void> {
  const post: Post = (url, { signal: timeout, ...init }) => {
    signal?.throwIfAborted();
    const sent = userFetch(url, { ...init, signal: signal ? AbortSignal.any([timeout, signal]) : timeout });
    return unlessAborted(sent, signal);
  };
  const pause = (ms: number) =>
    unlessAborted(sleep(ms), signal).catch((cause) => {
      throw new CallbackError("report_failed", "The completion report was aborted.", { cause });
    });
  await sendReport(target, settlement, post, pause).finally(() => settlement.recorded);
}
