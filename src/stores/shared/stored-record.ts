// What the stores share that keep a record as a document: the record store, MongoDB and DynamoDB.
import { doubtId } from "../../claims/ids.js";
import { type ClaimRecord, EMPTY_RECORD, unlessExpired, withFactsOf } from "../../claims/record.js";
import { isObject } from "../../support/values.js";

/**
 * How long a database keeps a record after it has expired. The margin covers a database whose clock is
 * ahead, and lets a slow owner still renew a lease that nobody else has taken.
 */
export const EXPIRY_GRACE_MS = 300_000;

/** Whether a value is a whole number from 0 up, as stored times and attempts are. */
export const isWhole = (value: unknown): value is number => Number.isSafeInteger(value) && Number(value) >= 0;

/** Reads a record's five fields. Gives `undefined` unless each has exactly its type. */
export function recordFrom(fields: unknown): ClaimRecord | undefined {
  if (!isObject(fields)) return undefined;
  const { automaticFinished, redeliveryFinished, retainUntil, owner, leaseUntil } = fields;
  if (typeof automaticFinished !== "boolean" || !isWhole(redeliveryFinished)) return undefined;
  if (!isWhole(retainUntil) || !isWhole(leaseUntil)) return undefined;
  if (owner !== undefined && typeof owner !== "string") return undefined;
  return { automaticFinished, redeliveryFinished, retainUntil, owner, leaseUntil };
}

/** Whether an id is a run's, and so may have a commit. A delivery's is not, nor is a mark of doubt's. */
export const isRunId = (id: string): boolean => id.startsWith("run:") && !id.endsWith(doubtId(""));

/** The id of the record that users' transactions write for a run. */
export const commitId = (runId: string): string => `commit:${runId}`;

/** A run's record, with what users' transactions have committed for it. */
export function withCommit(
  record: ClaimRecord | undefined,
  commit: ClaimRecord | undefined,
  now: number,
): ClaimRecord | undefined {
  const committed = unlessExpired(commit, now);
  return committed === EMPTY_RECORD ? record : withFactsOf(unlessExpired(record, now), committed);
}
