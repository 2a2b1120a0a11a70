import type { Backend, Call } from "../../claims/backend.js";
import { ignore } from "../../support/time.js";
import { type CallbackRunReference, commitCall } from "./transaction.js";

/** Makes an asynchronous `finishInTransaction` from the way to record a run in a transaction. */
export function finisherOn<Transaction>(
  backend: Backend,
  record: (transaction: Transaction, call: Call) => Promise<void>,
): (transaction: Transaction, run: CallbackRunReference) => Promise<void> {
  const finish = async (transaction: Transaction, run: CallbackRunReference) =>
    record(transaction, commitCall(run, backend));

  return (transaction, run) => {
    const finished = finish(transaction, run);
    // A forgotten await must not end the process. The run fails anyway, if it has no committed record.
    finished.catch(ignore);
    return finished;
  };
}
