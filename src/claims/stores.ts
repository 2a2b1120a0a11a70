import type { MaybePromise } from "../support/time.js";

/** A request to hold an id. Times are durations, so that leases run on the store's clock. */
export interface Claim {
  /** Compared exactly, letter case included. */
  id: string;
  /** Unique to one try of the work. Only the owner can renew, release or clear its lease. */
  owner: string;
  /** How long the claim holds without renewal. */
  leaseMs: number;
  /** How long a finish is remembered. May be `Infinity`. */
  retainMs: number;
}

/** A claim on an occurrence's run. */
export interface RunClaim extends Claim {
  /** The redelivery's `attempt`, or 0 for the automatic run. */
  redeliveryAttempt: number;
  /** Whether any finished run of the occurrence counts as this one. */
  strictOnceOnly: boolean;
}

/** A store's answer to a claim. "Finished" is checked before "busy". */
export type ClaimResult = "claimed" | "busy" | "finished";

/** Remembers delivery ids. Each method must be atomic, and may be sync or async. */
export interface ReplayStore<C = Claim> {
  /** Takes the lease, unless the work has finished or another owner's lease is live. */
  claim(claim: C): MaybePromise<ClaimResult>;
  /** Records the work as finished, even after a lost lease, and clears the lease if it is the owner's. */
  finish(claim: C): MaybePromise<void>;
  /** Clears the lease if it is the owner's. Never erases a finish. */
  release(claim: C): MaybePromise<void>;
}

/** Remembers, for each occurrence, whether its automatic run finished and its highest finished redelivery. */
export interface OccurrenceStore extends ReplayStore<RunClaim> {
  /** Extends the lease to at least `leaseMs` from now. Gives `false` if it is no longer the owner's. */
  renew(claim: RunClaim): MaybePromise<boolean>;
}

/** The two stores that a receiver needs. For a backend of our own, see `backend.ts`. */
export interface CallbackStores {
  occurrences: OccurrenceStore;
  replay: ReplayStore;
}
