import { CallbackError } from "../../support/errors.js";
import { describeType } from "../../support/values.js";

/** The error for a reply that is not exactly what was expected. It shows the reply's type, never its text. */
export const unexpectedReply = (clientName: string, reply: unknown): CallbackError =>
  new CallbackError(
    "store_unavailable",
    `${clientName} gave an unexpected reply (${describeType(reply)}). Check the client's version and options.`,
  );

/** The value of JSON text, or `undefined` if it is not JSON. */
export function parseJson(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    return undefined;
  }
}
