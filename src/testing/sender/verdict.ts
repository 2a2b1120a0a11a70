import type { CallbackResponse } from "../../protocol/outcomes.js";
import { fieldOf } from "../../support/values.js";

/** What Greatwait does about an answer. */
export type Verdict = "succeed" | "await_report" | "retry" | "give_up";

const DOCUMENTED: Record<number, Verdict> = { 401: "retry", 413: "give_up", 500: "retry", 503: "retry" };

/** Whether a status is a 2xx. */
export const isSuccess = (status: number): boolean => status >= 200 && status < 300;

/** Whether the protocol says what Greatwait does on this status. If not, the verdict is our assumption. */
export const isDocumented = (status: number): boolean => isSuccess(status) || status in DOCUMENTED;

/** Parses JSON from the other side. Gives `undefined` if it is not JSON. */
export function parseJson(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    return undefined;
  }
}

const isPending = ({ status, headers, body }: CallbackResponse): boolean =>
  status === 202 &&
  headers["content-type"]?.split(";")[0]?.trim().toLowerCase() === "application/json" &&
  fieldOf(fieldOf(parseJson(body), "greatwait"), "status") === "pending";

/** Where the protocol is silent, we assume that only these are retried. So `permanentFailure`'s 422 is not. */
const isTemporary = (status: number): boolean => status >= 500 || status === 408 || status === 429;

/** Greatwait's verdict on an answer, or on the lack of one. */
export function verdictOn(answer: CallbackResponse | undefined): Verdict {
  if (!answer) return "retry";
  const { status } = answer;
  if (isSuccess(status)) return isPending(answer) ? "await_report" : "succeed";
  return DOCUMENTED[status] ?? (isTemporary(status) ? "retry" : "give_up");
}
