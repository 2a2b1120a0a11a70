import type { Call } from "../claims/backend.js";
import { clearDoubt } from "../claims/doubt.js";
import { finishClaims, releaseClaims, renewOrRetake } from "../claims/held-claims.js";
import type { Lease } from "../claims/lease.js";
import type { StoreAccess } from "../claims/store-access.js";
import { isSuccess, type Outcome } from "../protocol/outcomes.js";
import { ignore } from "../support/time.js";

/** How a run ended. */
export interface Settlement {
  /** It alone decides the answer and the report. */
  result: Outcome;
  /** Resolves when the stores have the result, or have been waited for long enough. */
  recorded: Promise<void>;
}

/** What is held for a run. */
export interface Held {
  access: StoreAccess;
  /** The call that took the claims. */
  call: Call;
  /** A copy of a completion has none. */
  lease?: Lease;
}

/**
 * Finishes the claims after a success, and releases them after a failure. Never rejects.
 *
 * @param endsDoubt Set if the run has a mark of doubt: whether this result answers it.
 */
export function settleClaims(
  held: Held,
  result: Outcome,
  endsDoubt: Promise<boolean> | undefined,
): Promise<void> {
  if (!isSuccess(result)) return release(held, endsDoubt);
  const { access, call, lease } = held;
  return finishClaims(access, call, () => {
    lease?.stop();
    // Only now, since until the finish is recorded the mark is all that stops a redelivery.
    return endsDoubt?.then(() => clearDoubt(access, call));
  });
}

async function release(
  { access, call, lease }: Held,
  endsDoubt: Promise<boolean> | undefined,
): Promise<void> {
  lease?.stop();
  // If another holds the run, the mark is by now a later hand-off's.
  if ((await endsDoubt) && (await renewOrRetake(access, call).catch(ignore))) await clearDoubt(access, call);
  await releaseClaims(access, call);
}
