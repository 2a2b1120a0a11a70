import type { RunClaim } from "./stores.js";

/** What a store keeps for one run or one delivery. Times are Unix milliseconds on the store's clock. */
export interface ClaimRecord {
  readonly automaticFinished: boolean;
  /** The highest finished redelivery attempt, or 0. */
  readonly redeliveryFinished: number;
  /** When those two facts may be forgotten; 0 if nothing has finished. */
  readonly retainUntil: number;
  /** Who took the lease, until they finish or release. */
  readonly owner: string | undefined;
  /** When the lease ends; 0 if it has no owner. */
  readonly leaseUntil: number;
}

/** What is known of an id that has no record. */
export const EMPTY_RECORD: ClaimRecord = {
  automaticFinished: false,
  redeliveryFinished: 0,
  retainUntil: 0,
  owner: undefined,
  leaseUntil: 0,
};

/** When a store may delete the record. */
export const expiryOf = (record: ClaimRecord): number => Math.max(record.leaseUntil, record.retainUntil);

/** The record as it counts at `now`: one that has expired is empty, whether or not it was deleted. */
export const unlessExpired = (record: ClaimRecord | undefined, now: number): ClaimRecord =>
  record && expiryOf(record) > now ? record : EMPTY_RECORD;

/** The record with its lease cleared. */
export const withoutLease = (record: ClaimRecord): ClaimRecord => ({
  ...record,
  owner: undefined,
  leaseUntil: 0,
});

/** Whether the record shows that this run has finished. */
export function isFinished(
  record: ClaimRecord,
  run: Pick<RunClaim, "redeliveryAttempt" | "strictOnceOnly">,
): boolean {
  if (run.strictOnceOnly) return record.automaticFinished || record.redeliveryFinished > 0;
  if (run.redeliveryAttempt > 0) return record.redeliveryFinished >= run.redeliveryAttempt;
  return record.automaticFinished;
}

/** The record with the finished facts of another added, such as one that a user's transaction wrote. */
export const withFactsOf = (record: ClaimRecord, other: ClaimRecord): ClaimRecord => ({
  ...record,
  automaticFinished: record.automaticFinished || other.automaticFinished,
  redeliveryFinished: Math.max(record.redeliveryFinished, other.redeliveryFinished),
  retainUntil: Math.max(record.retainUntil, other.retainUntil),
});
