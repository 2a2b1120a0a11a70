import { type CallbackCompletionTarget, isAttempt } from "../protocol/envelope.js";
import { CallbackError } from "../support/errors.js";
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
export const writeClaims = (run: RunClaim, delivery: string): CallbackCompletionClaims => ({
  version: 1,
  run: run.id,
  delivery,
  owner: run.owner,
  redeliveryAttempt: run.redeliveryAttempt,
  strictOnceOnly: run.strictOnceOnly,
  retainMs: run.retainMs === Infinity ? null : run.retainMs,
});

/** Reads stored claims back, or throws `invalid_completion`. */
export function readClaims(claims: unknown): { run: RunClaim; delivery: string } {
  const { version, run, delivery, owner, redeliveryAttempt, strictOnceOnly, retainMs } = Object(claims);
  const valid =
    version === 1 &&
    [run, delivery, owner].every(
      (text) => typeof text === "string" && /^[^\p{Cc}\p{Cs}]{1,601}$/u.test(text),
    ) &&
    (redeliveryAttempt === 0 || isAttempt(redeliveryAttempt)) &&
    typeof strictOnceOnly === "boolean" &&
    (retainMs === null || (Number.isInteger(retainMs) && retainMs > 0));
  if (!valid) {
    throw new CallbackError(
      "invalid_completion",
      "completion.claims is missing, changed or from a later release. Pass a whole copy of delivery.completion.",
    );
  }
  // A copy only finishes or releases, so its leaseMs is never used.
  return {
    run: { id: run, owner, leaseMs: 1, retainMs: retainMs ?? Infinity, redeliveryAttempt, strictOnceOnly },
    delivery,
  };
}
