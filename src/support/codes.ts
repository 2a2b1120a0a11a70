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
  failed_permanently: 422,
  handler_failed: 500,
  run_in_doubt: 500,
  invalid_data: 500,
  body_already_read: 500,
  in_progress: 503,
  overloaded: 503,
  store_unavailable: 503,
  keys_unavailable: 503,
  body_incomplete: 503,
} as const;

/** How a request ended. */
export type CallbackOutcomeCode = keyof typeof STATUS;

/** A fault that does not decide the answer to a request. */
export type CallbackFaultCode =
  | "finish_failed"
  | "release_failed"
  | "renew_failed"
  | "lease_lost"
  | "run_timed_out"
  | "run_stuck"
  | "deferred_failed"
  | "report_failed";

/** The stable code of a `CallbackError`. */
export type CallbackErrorCode =
  | CallbackOutcomeCode
  | "invalid_option"
  | "invalid_defer"
  | "invalid_completion"
  | "report_failed"
  | "lease_lost"
  | "run_timed_out"
  | "run_already_finished"
  | "invalid_transaction"
  | "shared_connection"
  | "store_check_failed";
