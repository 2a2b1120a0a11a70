import { clearDoubt } from "../claims/doubt.js";
import type { Claims } from "../claims/held-claims.js";
import type { Lease } from "../claims/lease.js";
import { isSuccess, type Outcome } from "../protocol/outcomes.js";
import type { MaybePromise } from "../support/time.js";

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
  /** Set if the run has a mark of doubt: whether this result answers it. */
  endsDoubt?: MaybePromise<boolean> | undefined;
}

/** Finishes the claims after a success, and releases them after a failure. Never rejects. */
export const settleClaims = (held: Held, result: Outcome): Promise<void> =>
  isSuccess(result) ? finish(held) : release(held);

async function finish({ claims, lease, endsDoubt }: Held): Promise<void> {
  let cleared: Promise<void> | undefined;
  await claims.finish(() => {
    lease?.stop();
    // Only now, since until the finish is recorded the mark is all that stops a redelivery.
    if (endsDoubt) cleared = Promise.resolve(endsDoubt).then(() => clearDoubt(claims));
  });
  if (cleared) await cleared;
}

async function release({ claims, lease, endsDoubt }: Held): Promise<void> {
  lease?.stop();
  // If another holds the run, the mark is by now a later hand-off's.
  if ((await endsDoubt) && (await isOursOrFree(claims))) await clearDoubt(claims);
  await claims.release();
}

async function isOursOrFree(claims: Claims): Promise<boolean> {
  try {
    return (await claims.renew(claims.call.leaseMs)) || (await claims.retake());
  } catch {
    return false;
  }
}
