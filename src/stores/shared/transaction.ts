import { type Backend, type Call, runOnly } from "../../claims/backend.js";
import { type CallbackCompletion, readClaims } from "../../claims/completion.js";
import { runClaimCall } from "../../claims/held-claims.js";
import { isFinished, unlessExpired } from "../../claims/record.js";
import type { CallbackDelivery } from "../../run/delivery.js";
import type { CallbackJob } from "../../run/job.js";
import { runOf } from "../../run/link.js";
import { keepWitnessOfCopy, witnessOf } from "../../run/witness.js";
import { CallbackError } from "../../support/errors.js";
import { fieldOf } from "../../support/values.js";

/** Names a run for `finishInTransaction`: its delivery, its job, its completion, or a JSON copy of that. */
export type CallbackRunReference = CallbackDelivery | CallbackJob | CallbackCompletion | undefined;

/**
 * The call that records a run in a user's transaction. It has no owner, so the lease stays with the work.
 * From this moment the run succeeds only if `backend` shows that record, so call this before anything else.
 */
export function commitCall(reference: CallbackRunReference, backend: Backend): Call {
  const run = runOf(reference);
  const claim = run ? runOnly(run.call) : runClaimCall(readClaims(reference).runClaim);
  const call: Call = { ...claim, operation: "finish", owner: "" };

  const witness = witnessOf(async () => {
    const { records, now } = await backend.read([call.id]);
    return isFinished(unlessExpired(records[0], now), call);
  });
  if (run) run.witness = witness;
  // A job or a report may settle this run through nothing but its completion.
  if (fieldOf(reference, "claims") || run?.handOff?.owner === claim.owner)
    keepWitnessOfCopy(claim.owner, witness);
  return call;
}

/** The error that rolls back a second run's transaction. */
export const runAlreadyFinished = (): CallbackError =>
  new CallbackError(
    "run_already_finished",
    "This run is already recorded, so the transaction must roll back.",
  );

/** The error for recording a run where a rollback could not undo it. */
export const notInTransaction = (): CallbackError =>
  new CallbackError(
    "invalid_transaction",
    "finishInTransaction needs the connection of an open transaction. Outside one, the run would be " +
      "recorded even if its work then failed.",
  );

/** The error for a connection that the stores and a user's open transaction both use. */
export const sharedConnection = (cure: string): CallbackError =>
  new CallbackError(
    "shared_connection",
    `The stores' connection is inside another transaction, where uncommitted work would read as finished. ${cure}`,
  );
