import { type CallbackErrorCode, STATUS } from "./codes.js";
import { fieldOf } from "./values.js";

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

/**
 * The error to throw for work that no retry can cure. The answer is 422, so Greatwait stops retrying.
 * Nothing is recorded, so a redelivery still runs.
 *
 * @example
 * if (!invoice) throw permanentFailure("No such invoice.");
 */
export const permanentFailure = (cause?: unknown): CallbackError =>
  new CallbackError("failed_permanently", "The work failed for good.", cause === undefined ? {} : { cause });

/** The error for a store that failed, which is answered with 503. */
export const storeError = (message: string): CallbackError => new CallbackError("store_unavailable", message);

/** Whether an error has one of these codes. Unlike `instanceof`, this works across ESM and CommonJS. */
export const hasCode = (error: unknown, ...codes: CallbackErrorCode[]): boolean =>
  codes.includes(fieldOf(error, "code") as CallbackErrorCode);

/** Names an error by its code or class alone, for errors whose text could quote a secret or a token. */
export const nameOf = (error: unknown): string =>
  [fieldOf(fieldOf(error, "cause"), "code"), fieldOf(error, "name")].find(
    (name) => typeof name === "string",
  ) ?? "Error";
