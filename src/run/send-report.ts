import type { CallbackCompletionTarget } from "../protocol/envelope.js";
import { isSuccess } from "../protocol/outcomes.js";
import { type CallbackCompletionStatus, isRetryable, reportBody } from "../protocol/report.js";
import { CallbackError, nameOf } from "../support/errors.js";
import type { Events } from "../support/events.js";
import { ignore, sleep, unlessAborted, waitUpTo } from "../support/time.js";
import { messageOf } from "../support/values.js";
import type { Settlement } from "./settle.js";

/** How a report is sent. */
export interface ReportOptions {
  /** Stops the report and its retries. The claims are settled all the same. */
  signal?: AbortSignal | undefined;
  /** Replaces the global `fetch`. */
  fetch?: ((url: string, init: RequestInit) => Promise<Response>) | undefined;
}

// The waits between them come to about three seconds, since a deadline can be as short as five.
const TRIES = 6;
const TIMEOUT_MS = 10_000;
const RECORD_HEAD_START_MS = 1000;

async function post(
  { url, token }: CallbackCompletionTarget,
  status: CallbackCompletionStatus,
  { signal, fetch: send = fetch }: ReportOptions,
): Promise<Response> {
  signal?.throwIfAborted();
  const timeout = AbortSignal.timeout(TIMEOUT_MS);
  const sent = send(url, {
    method: "POST",
    headers: { authorization: `Bearer ${token}`, "content-type": "application/json" },
    body: reportBody(status),
    // A redirect would carry the token elsewhere.
    redirect: "manual",
    signal: signal ? AbortSignal.any([timeout, signal]) : timeout,
  });
  // A replacement for fetch may ignore its signal. Each source is raced, because AbortSignal.any holds them
  // weakly, and Node can collect a timeout that has no listener of its own.
  const response = await unlessAborted(unlessAborted(sent, timeout), signal);
  response.body?.cancel().catch(ignore);
  return response;
}

async function postWithRetries(
  target: CallbackCompletionTarget,
  status: CallbackCompletionStatus,
  options: ReportOptions,
): Promise<void> {
  for (let tries = 1; ; tries++) {
    let failure: { reason: string | number; retryable: boolean };
    try {
      const response = await post(target, status, options);
      if (response.ok) return;
      failure = { reason: response.status, retryable: isRetryable(response.status) };
    } catch (error) {
      // The error itself is dropped, as it could quote the token.
      failure = { reason: nameOf(error), retryable: true };
    }
    if (tries === TRIES || !failure.retryable) {
      throw new CallbackError("report_failed", `The completion report failed: ${failure.reason}`);
    }
    await unlessAborted(sleep(50 * 2 ** tries), options.signal).catch((cause) => {
      throw new CallbackError("report_failed", "The completion report was aborted.", { cause });
    });
  }
}

/** Tells Greatwait how a run ended, and waits for its record too. Throws `report_failed` if it never lands. */
export async function sendReport(
  target: CallbackCompletionTarget,
  { result, recorded }: Settlement,
  options: ReportOptions = {},
): Promise<void> {
  // The record goes first so that a retry finds it, but a stalled store must not use up the deadline.
  await waitUpTo(RECORD_HEAD_START_MS, recorded);
  try {
    await postWithRetries(target, isSuccess(result) ? "succeeded" : "failed", options);
  } finally {
    await recorded;
  }
}

/** Like `sendReport`, but a report that never lands is an event. Gives its error, if so. */
export function reportSettlement(
  target: CallbackCompletionTarget,
  settlement: Settlement,
  events: Events,
  options?: ReportOptions,
): Promise<unknown> {
  return sendReport(target, settlement, options).catch((error) => {
    events.emit({ code: "report_failed", message: messageOf(error), error });
    return error;
  });
}
