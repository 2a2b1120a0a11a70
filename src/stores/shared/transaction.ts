import { type Backend, type Call, callFor } from "../../claims/backend.js";
import { type CallbackCompletion, readClaims } from "../../claims/completion.js";
import { type CallbackDelivery, runOf } from "../../run/delivery.js";
import { CallbackError } from "../../support/errors.js";

/** Names a run for `finishInTransaction`: its delivery, its completion, or a JSON copy of that. */
export type CallbackRunReference = CallbackDelivery | CallbackCompletion | undefined;

/** The call that records a run. It has no owner, so the lease stays with the handler until that ends. */
export function commitCall(reference: CallbackRunReference, _witness?: Backend): Call {
  const claim = runOf(reference)?.claim ?? readClaims(Object(reference).claims).run;
  return { ...callFor("finish", "run", claim), owner: "" };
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
