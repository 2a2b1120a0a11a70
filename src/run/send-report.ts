import type { CallbackCompletionTarget } from "../protocol/envelope.js";
import { isSuccess } from "../protocol/outcomes.js";
import { isRetryable, reportBody } from "../protocol/report.js";
import { CallbackError, nameOf } from "../support/errors.js";
import { type Events, emit } from "../support/events.js";
import { ignore, sleep, unlessAborted, waitUpTo } from "../support/time.js";
import { RECORD_HEAD_START_MS, REPORT_TIMEOUT_MS, REPORT_TRIES } from "./limits.js";
import type { Settlement } from "./settle.js";

/** Posts one try of a report. */
export type Post = (url: string, init: RequestInit & { signal: AbortSignal }) => Promise<Response>;

/**
 * Tells Greatwait how a run ended, and throws `report_failed` if that never lands. It gives the record a head
 * start, but does not wait for its end.
 */
export async function sendReport(
  { url, token }: CallbackCompletionTarget,
  { result, recorded }: Settlement,
  post: Post = fetch,
  pause: (ms: number) => Promise<void> = sleep,
): Promise<void> {
  await waitUpTo(RECORD_HEAD_START_MS, recorded);
  for (let tries = 1; ; tries++) {
    let failure: number | string;
    try {
      const signal = AbortSignal.timeout(REPORT_TIMEOUT_MS);
      const sent = post(url, {
        method: "POST",
        headers: { authorization: `Bearer ${token}`, "content-type": "application/json" },
        body: reportBody(isSuccess(result) ? "succeeded" : "failed"),
        // A redirect would carry the token elsewhere.
        redirect: "manual",
        signal,
      });
      // A replacement for fetch may ignore its signal.
      const response = await unlessAborted(sent, signal);
      response.body?.cancel().catch(ignore);
      if (response.ok) return;
      failure = response.status;
    } catch (error) {
      // The error itself is dropped, as it could quote the token.
      failure = nameOf(error);
    }
    if (tries === REPORT_TRIES || (typeof failure === "number" && !isRetryable(failure))) {
      throw new CallbackError("report_failed", `The completion report failed: ${failure}`);
    }
    await pause(50 * 2 ** tries);
  }
}

/** Makes an event of a report that never landed. */
export const emitUnreported = (events: Events, error: CallbackError): void =>
  emit(events, { code: "report_failed", message: error.message, error });
