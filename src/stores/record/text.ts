// A record as the text that a user's database holds.
import type { ClaimRecord } from "../../claims/record.js";
import { CallbackError } from "../../support/errors.js";
import { parseJson } from "../shared/replies.js";
import { recordFrom } from "../shared/stored-record.js";

/** The key of a record. */
export const keyOf = (id: string): string => `greatwait:v1:${id}`;

/** The one text that stands for a record. */
export function textOf(record: ClaimRecord): string {
  const { automaticFinished, redeliveryFinished, retainUntil, owner, leaseUntil } = record;
  return JSON.stringify({ automaticFinished, redeliveryFinished, retainUntil, owner, leaseUntil });
}

/** The reverse of `textOf`. Any other spelling is refused, since no swap could ever match it. */
export function recordOf(text: string): ClaimRecord {
  const record = recordFrom(parseJson(text));
  if (record && textOf(record) === text) return record;
  throw new CallbackError(
    "store_unavailable",
    "read gave text that swap did not write. Store the text unchanged, in a plain string and not a JSON column.",
  );
}
