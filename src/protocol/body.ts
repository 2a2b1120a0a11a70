import { CallbackError, hasCode } from "../support/errors.js";
import type { MaybePromise } from "../support/time.js";
import { fieldOf } from "../support/values.js";
import type { Outcome } from "./outcomes.js";

/** The body's exact bytes, or a function that reads them and stops at the limit it is given. */
export type CallbackRawBody =
  Uint8Array | ArrayBuffer | ((maxBodyBytes: number) => MaybePromise<Uint8Array | ArrayBuffer>);

/** The default limit: 64 KiB of data and 4 KiB of envelope. */
export const MAX_BODY_BYTES = 69_632;

/** Throws `body_too_large` if `size` is past the limit. */
export function checkSize(size: number, limit: number): void {
  if (size > limit) throw new CallbackError("body_too_large", `The body is over maxBodyBytes (${limit}).`);
}

/** The error for a body whose signed bytes are gone. */
export const bodyAlreadyRead = (): CallbackError =>
  new CallbackError(
    "body_already_read",
    "The body was already read. Mount the receiver before express.json() or request.json(), and pass bytes.",
  );

/** A reader's failure as a `CallbackError`: whatever is not a refusal means that the body broke off. */
export function bodyError(cause?: unknown): CallbackError & Outcome {
  const isOurs = hasCode(cause, "body_too_large", "body_already_read", "body_incomplete");
  const error = isOurs ? cause : new CallbackError("body_incomplete", "The body was cut off.", { cause });
  return error as CallbackError & Outcome;
}

/** Views a value as bytes, or throws. Text and objects are never turned back into bytes. */
export function exactBytes(value: unknown): Uint8Array {
  // By tag, because `instanceof` fails across realms, as under Jest.
  const tag = fieldOf(value, Symbol.toStringTag);
  if (tag === "Uint8Array") return value as Uint8Array;
  if (tag === "ArrayBuffer") return new Uint8Array(value as ArrayBuffer);
  throw bodyAlreadyRead();
}
