import { type CallbackOutcomeCode, STATUS } from "../support/codes.js";

/** A code with its explanation. Only the code is ever sent to the caller. */
export interface Outcome {
  code: CallbackOutcomeCode;
  message: string;
  error?: unknown;
}

/** An outcome that stops the steps. It may be a 200, as for a duplicate. */
export interface Refusal extends Outcome {
  ok: false;
}

/** What a step gives: its findings, or a refusal. */
export type Checked<Findings> = ({ ok: true } & Findings) | Refusal;

/** Stops the steps with this outcome. */
export const refuse = (code: CallbackOutcomeCode, message: string, error?: unknown): Refusal => ({
  ok: false,
  code,
  message,
  error,
});

/** Whether an outcome tells Greatwait that the work has finished. */
export const isSuccess = ({ code }: Outcome): boolean => STATUS[code] === 200;

/** The answer to send to Greatwait. */
export interface CallbackResponse {
  status: number;
  headers: Record<string, string>;
  body: string;
}

/** The exact body that tells Greatwait a result will be reported later. */
export const PENDING_BODY = '{"greatwait":{"status":"pending"}}';

/** Builds the answer for an outcome. */
export function responseFor(code: CallbackOutcomeCode): CallbackResponse {
  const status = STATUS[code];
  const headers: Record<string, string> = { "content-type": "application/json" };
  if (status === 503) headers["retry-after"] = "5";
  if (status === 405) headers.allow = "POST, PUT";
  return { status, headers, body: status === 202 ? PENDING_BODY : `{"code":"${code}"}` };
}
