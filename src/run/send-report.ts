import type { Pending } from "../claims/held-claims.js";
import type { CallbackCompletionTarget } from "../protocol/envelope.js";
import { type CallbackCompletionStatus, reportBody } from "../protocol/report.js";
import { CallbackError, nameOf } from "../support/errors.js";
import { ignore, sleep, waitUpTo } from "../support/time.js";

/** The part of `fetch` that a report uses. */
export type Send = (url: string, init: RequestInit & { signal: AbortSignal }) => Promise<Response>;

// The waits between them come to about three seconds, since a deadline can be as short as five.
const TRIES = 6;
const TIMEOUT_MS = 10_000;
const SETTLE_HEAD_START_MS = 1000;

// No answer, or one that a retry may cure. 404 and 409 too: fast work can report before its 202 has arrived.
const RETRIED = /^(\D|5|40[489]|429)/;

/** Reports a result once `settling` has had a head start, and waits for both. Throws if it never lands. */
export async function sendReport(
  { url, token }: CallbackCompletionTarget,
  status: CallbackCompletionStatus,
  settling: Pending,
  send: Send = fetch,
  pause = sleep,
): Promise<void> {
  try {
    // The claims go first so that a retry finds them settled, but a stalled store must not use up the deadline.
    await waitUpTo(SETTLE_HEAD_START_MS, settling);
    for (let tries = 1; ; tries++) {
      let result: string;
      try {
        const response = await send(url, {
          method: "POST",
          headers: { authorization: `Bearer ${token}`, "content-type": "application/json" },
          body: reportBody(status),
          // A redirect would carry the token elsewhere.
          redirect: "manual",
          signal: AbortSignal.timeout(TIMEOUT_MS),
        });
        response.body?.cancel().catch(ignore);
        if (response.ok) return;
        result = `${response.status}`;
      } catch (error) {
        // The error itself is dropped, as it could quote the token.
        result = nameOf(error);
      }
      if (tries === TRIES || !RETRIED.test(result)) {
        throw new CallbackError("report_failed", `The completion report failed: ${result}`);
      }
      await pause(50 * 2 ** tries);
    }
  } finally {
    await settling;
  }
}
