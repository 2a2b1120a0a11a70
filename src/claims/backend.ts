// What a backend must supply: `Backend`, at the end of this file. It is the contract of our own stores, and is not
// exported. Users write `read` and `swap` (`stores/record`), or the two stores (`stores.ts`).
//
// A backend keeps one record for each id (`record.ts`): whether the automatic run finished, the highest finished
// redelivery, how long to remember those, and a lease with its owner. It does four things to it (`rules.ts`):
//
//   claim    "finished" if the run has, else "busy" under another's live lease, else takes the lease
//   renew    extends the lease, if it is the owner's
//   finish   adds the run to what has finished, and clears the lease if it is the owner's
//   release  clears the lease, if it is the owner's
//
// A pair is one call on two records: the delivery's first and, unless that refuses, the run's. If the run then
// refuses, the delivery is finished or released to match.
//
// A backend deletes expired records itself, a few at a time. `stores/shared/stores.ts` turns it into the stores
// that users hold, and `finishInTransaction` starts from `stores/shared/transaction.ts`.
import { REPLAY_WINDOW_MS } from "../protocol/timestamp.js";
import type { MaybePromise } from "../support/time.js";
import { DOUBT_OWNER } from "./ids.js";
import type { ClaimRecord } from "./record.js";
import type { Claim, RunClaim } from "./stores.js";

/** What can be done to a record. */
export type Operation = "claim" | "renew" | "finish" | "release";

/** The two kinds of record. A record's id is its kind, a colon, then the claim's id. */
export type RecordKind = "run" | "delivery";

/** One operation on the record `id`. Its durations are whole and finite. */
export interface Call extends RunClaim {
  operation: Operation;
  /** Makes the call a pair: it applies to this delivery's record too. A renewal is never a pair. */
  deliveryRecordId?: string | undefined;
}

/** A claim is `claimed`, `busy` or `finished`; a renewal `renewed` or `refused`; the others are `done`. */
export type Answer = "claimed" | "busy" | "finished" | "renewed" | "refused" | "done";

/** What a backend says to a call. */
export interface Reply {
  answer: Answer;
  /** Set if a pair's claim was refused by the delivery's record, which leaves the run untouched. */
  byDelivery?: boolean | undefined;
  /** The owner of a busy run, if the backend can tell without another round trip. */
  heldBy?: string | undefined;
}

/** Applies one call. */
export type Apply = (call: Call) => MaybePromise<Reply>;

/** Over 3,000 years. It stands in for `Infinity`, which neither JSON nor an integer column holds. */
export const FOREVER_MS = 1e14;

const wholeDuration = (ms: number) => Math.min(Math.ceil(ms), FOREVER_MS);

/** Describes an operation. A delivery claim is the simple case of a run claim: automatic and not strict. */
export const callFor = (operation: Operation, kind: RecordKind, claim: Claim & Partial<RunClaim>): Call => ({
  operation,
  id: `${kind}:${claim.id}`,
  owner: claim.owner,
  leaseMs: wholeDuration(claim.leaseMs),
  retainMs: wholeDuration(claim.retainMs),
  redeliveryAttempt: claim.redeliveryAttempt ?? 0,
  strictOnceOnly: claim.strictOnceOnly ?? false,
  deliveryRecordId: undefined,
});

/** The claim's id in a record's id. */
export const claimIdOf = (recordId: string): string => recordId.slice(recordId.indexOf(":") + 1);

/** What a pair does to its delivery's record, which is held and kept for as long as a replay is fresh. */
export const deliveryCallOf = (pair: Call, deliveryRecordId: string): Call => ({
  operation: pair.operation,
  id: deliveryRecordId,
  owner: pair.owner,
  leaseMs: REPLAY_WINDOW_MS,
  retainMs: REPLAY_WINDOW_MS,
  redeliveryAttempt: 0,
  strictOnceOnly: false,
  deliveryRecordId: undefined,
});

/** What a pair does to its run's record. */
export const runOnly = (pair: Call): Call => ({ ...pair, deliveryRecordId: undefined });

/** Whether a call would start work. Only such a call may be refused by a store that is full. */
export const startsWork = (call: Call): boolean => call.operation === "claim" && call.owner !== DOUBT_OWNER;

/** Records as they stood at one moment. */
export interface Snapshot {
  /** The clock that leases run on. */
  now: number;
  /** One for each id asked, in order. */
  records: (ClaimRecord | undefined)[];
}

/** A run whose lease is live. */
export interface HeldRun {
  /** The record's id, `run:` included. */
  id: string;
  owner: string;
  leaseUntil: number;
}

/** A database, as the library uses it. A reply that is not exactly as expected must be thrown as an error. */
export interface Backend {
  /** Whether `apply` takes pairs, and applies both halves atomically. Read before each call. */
  readonly pairs: boolean;
  /** Applies a call atomically and durably, as `rules.ts` does. It may be sent twice. */
  apply: Apply;
  /**
   * Reads records, with what users' transactions have committed for them. It never writes, and never
   * reads from a replica or an open transaction: it decides whether Greatwait is told "success".
   */
  read(ids: string[]): MaybePromise<Snapshot>;
  /**
   * Lists held runs, but not those of `DOUBT_OWNER`. It may stop after the first `limit` in order of owner,
   * which is oldest first. Its cost must not grow with the number of finished runs.
   */
  heldRuns?(limit: number): MaybePromise<HeldRun[]>;
}
