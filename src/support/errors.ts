import { type CallbackOutcomeCode, STATUS } from "../protocol/outcomes.js";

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

/**
 * The library's one error class. Tell errors apart by `code`; messages may change.
 *
 * @example
 * if (error instanceof CallbackError && error.code === "body_too_large") reply(error.status);
 */
export class CallbackError extends Error {
  override readonly name = "CallbackError";
  readonly code: CallbackErrorCode;
  /** The status to answer with, if the code is in the outcome table. */
  readonly status: number | undefined;

  constructor(code: CallbackErrorCode, message: string, options?: { cause?: unknown }) {
    super(message, options);
    this.code = code;
    this.status = (STATUS as Record<string, number>)[code];
  }
}

/** Names an error by its code or class alone, for errors whose text could quote a secret or a token. */
export function nameOf(error: unknown): string {
  const { cause, name } = Object(error);
  return typeof cause?.code === "string" ? cause.code : (name ?? "Error");
}
