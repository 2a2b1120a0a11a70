import type { CallbackCompletionTarget } from "../protocol/envelope.js";
import { isSuccess } from "../protocol/outcomes.js";
import { isRetryable, reportBody } from "../protocol/report.js";
import { CallbackError, nameOf } from "../support/errors.js";
import { type Events, emit } from "../support/events.js";
import { ignore, sleep, waitUpTo } from "../support/time.js";
import { RECORD_HEAD_START_MS, REPORT_TIMEOUT_MS, REPORT_TRIES } from "./limits.js";
import type { Settlement } from "./settle.js";

/** How a report is posted, and how its retries wait. The platform's own, unless a caller has options. */
export interface Transport {
  post(url: string, init: RequestInit & { signal: AbortSignal }): Promise<Response>;
  pause(ms: number): Promise<void>;
}

/** Tells Greatwait how a run ended, and waits for its record too. Throws `report_failed` if it never lands. */
export async function sendReport(
  { url, token }: CallbackCompletionTarget,
  { result, recorded }: Settlement,
  { post, pause }: Transport = { post: fetch, pause: sleep },
): Promise<void> {
  /** Gives why the report did not land: a status, or the name of an error, whose text could quote the token. */
  async function tryOnce(): Promise<number | string | undefined> {
    const response = await post(url, {
      method: "POST",
      headers: { authorization: `Bearer ${token}`, "content-type": "application/json" },
      body: reportBody(isSuccess(result) ? "succeeded" : "failed"),
      // A redirect would carry the token elsewhere.
      redirect: "manual",
      signal: AbortSignal.timeout(REPORT_TIMEOUT_MS),
    });
    response.body?.cancel().catch(ignore);
    return response.ok ? undefined : response.status;
  }

  await waitUpTo(RECORD_HEAD_START_MS, recorded);
  try {
    for (let tries = 1; ; tries++) {
      const failure = await tryOnce().catch(nameOf);
      if (failure === undefined) return;
      if (tries === REPORT_TRIES || (typeof failure === "number" && !isRetryable(failure))) {
        throw new CallbackError("report_failed", `The completion report failed: ${failure}`);
      }
      await pause(50 * 2 ** tries);
    }
  } finally {
    await recorded;
  }
}

/** Like `sendReport`, but a report that never lands is an event. Gives its error, if so. */
export function reportSettlement(
  target: CallbackCompletionTarget,
  settlement: Settlement,
  events: Events,
  transport?: Transport,
): Promise<unknown> {
  return sendReport(target, settlement, transport).catch((error: CallbackError) => {
    emit(events, { code: "report_failed", message: error.message, error });
    return error;
  });
}
