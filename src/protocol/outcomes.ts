/** The outcome table: every way a request can end, and the status that makes Greatwait act rightly. */
export const STATUS = {
  handled: 200,
  duplicate_delivery: 200,
  duplicate_run: 200,
  deferred: 202,
  malformed_header: 400,
  malformed_envelope: 400,
  occurrence_mismatch: 400,
  stale_timestamp: 401,
  unknown_key: 401,
  invalid_signature: 401,
  method_not_allowed: 405,
  body_too_large: 413,
  unsupported_media_type: 415,
  handler_failed: 500,
  invalid_data: 500,
  body_already_read: 500,
  in_progress: 503,
  store_unavailable: 503,
  keys_unavailable: 503,
  body_incomplete: 503,
} as const;

/** How a request ended. */
export type CallbackOutcomeCode = keyof typeof STATUS;

/** A code with its explanation. Only the code is ever sent to the caller. */
export interface Outcome<Code = CallbackOutcomeCode> {
  code: Code;
  message: string;
  error?: unknown;
}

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
