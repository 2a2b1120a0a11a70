import { clearDoubt } from "../claims/doubt.js";
import type { Claims } from "../claims/held-claims.js";
import type { Lease } from "../claims/lease.js";
import { isSuccess, type Outcome } from "../protocol/outcomes.js";

/** How a run ended. */
export interface Settlement {
  /** It alone decides the answer and the report. */
  result: Outcome;
  /** Resolves when the stores have the result, or have been waited for long enough. */
  recorded: Promise<void>;
}

/** What is held for a run. */
export interface Held {
  claims: Claims;
  /** A copy of a completion has none. */
  lease?: Lease | undefined;
  /** Whether the run was handed off, and so has the mark of doubt if it is strict. */
  handedOff: boolean;
}

/** Finishes the claims after a success, and releases them after a failure. Never rejects. */
export async function record({ claims, lease, handedOff }: Held, result: Outcome): Promise<void> {
  const isMarked = handedOff && claims.call.strictOnceOnly;
  if (isSuccess(result)) {
    const recorded = await claims.finish(() => lease?.stop());
    if (recorded && isMarked) await clearDoubt(claims);
    return;
  }
  lease?.stop();
  // The mark goes first, or this could take away that of the retry's hand-off.
  if (isMarked) await clearDoubt(claims);
  await claims.release();
}
