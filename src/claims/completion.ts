import { type CallbackCompletionTarget, isAttempt } from "../protocol/envelope.js";
import { CallbackError } from "../support/errors.js";
import { fieldOf, isObject } from "../support/values.js";
import { type Call, claimIdOf, FOREVER_MS } from "./backend.js";
import { LEASE_MS } from "./limits.js";
import type { RunClaim } from "./stores.js";

/** What a copy of a completion needs to settle its claims. Users queue it, so it is a stored format. */
export interface CallbackCompletionClaims {
  version: 1;
  /** The two claim ids, namespace included. */
  run: string;
  delivery: string;
  owner: string;
  redeliveryAttempt: number;
  strictOnceOnly: boolean;
  /** `null` for ever, since JSON has no `Infinity`. */
  retainMs: number | null;
}

/** Everything needed to finish a deferred run. It survives JSON. It holds the token: keep it out of logs. */
export interface CallbackCompletion extends CallbackCompletionTarget {
  claims?: CallbackCompletionClaims;
}

/** Puts a run's claims in the stored form. */
export const writeClaims = (pair: Call): CallbackCompletionClaims => ({
  version: 1,
  run: claimIdOf(pair.id),
  delivery: claimIdOf(pair.deliveryRecordId as string),
  owner: pair.owner,
  redeliveryAttempt: pair.redeliveryAttempt,
  strictOnceOnly: pair.strictOnceOnly,
  retainMs: pair.retainMs < FOREVER_MS ? pair.retainMs : null,
});

/** The claims that a completion names. */
export interface CompletionClaims {
  runClaim: RunClaim;
  deliveryClaimId: string;
}

const isStoredText = (text: unknown) => typeof text === "string" && /^[^\p{Cc}\p{Cs}]{1,601}$/u.test(text);

function isVersion1(claims: unknown): claims is CallbackCompletionClaims {
  if (!isObject(claims)) return false;
  const { version, run, delivery, owner, redeliveryAttempt, strictOnceOnly, retainMs } = claims;
  return (
    version === 1 &&
    [run, delivery, owner].every(isStoredText) &&
    (redeliveryAttempt === 0 || isAttempt(redeliveryAttempt)) &&
    typeof strictOnceOnly === "boolean" &&
    (retainMs === null || (Number.isInteger(retainMs) && (retainMs as number) > 0))
  );
}

/** Reads a completion's claims back, or throws `invalid_completion`. */
export function readClaims(completion: unknown): CompletionClaims {
  const claims = fieldOf(completion, "claims");
  if (!isVersion1(claims)) {
    throw new CallbackError(
      "invalid_completion",
      "completion.claims is missing, changed or from a later release. Pass a whole copy of delivery.completion.",
    );
  }
  const { run, delivery, owner, redeliveryAttempt, strictOnceOnly, retainMs } = claims;
  return {
    runClaim: {
      id: run,
      owner,
      leaseMs: LEASE_MS,
      retainMs: retainMs ?? Infinity,
      redeliveryAttempt,
      strictOnceOnly,
    },
    deliveryClaimId: delivery,
  };
}
