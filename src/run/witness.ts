// Once a run has been recorded in a user's transaction, only that record can say whether it succeeded.
import { isSuccess, type Outcome, refuse } from "../protocol/outcomes.js";
import { hasCode } from "../support/errors.js";
import { type MaybePromise, withTimeout } from "../support/time.js";

/** Gives a run's result by its record, whatever the work itself returned or threw. Never rejects. */
export type Witness = (ended: Outcome, timeoutMs: number) => Promise<Outcome>;

// Registered, so that the ESM and CommonJS copies of the package agree.
const OF_COPIES = Symbol.for("greatwait.witness.v2");
const registry = globalThis as { [OF_COPIES]?: Map<string, Witness> };

// Reports follow their transactions closely, so the oldest entry is safe to drop.
const MAX_COPIES = 20_000;

/** Keeps the witness of a run that a job or a report may settle by its completion alone, by the owner that this names. */
export function keepWitnessOfCopy(owner: string, witness: Witness): void {
  registry[OF_COPIES] ??= new Map();
  const witnesses = registry[OF_COPIES];
  witnesses.set(owner, async (ended, timeoutMs) => {
    const result = await witness(ended, timeoutMs);
    // After a commit, no report of success can be wrong.
    if (isSuccess(result)) witnesses.delete(owner);
    return result;
  });
  if (witnesses.size > MAX_COPIES) witnesses.delete(witnesses.keys().next().value as string);
}

/** The witness that was kept for a completion's owner in this process, if any. */
export const witnessOfCopy = (owner: string): Witness | undefined => registry[OF_COPIES]?.get(owner);

/** Makes a witness of a function that reads whether the run's record has been committed. */
export function witnessOf(isCommitted: () => MaybePromise<boolean>): Witness {
  return async (ended, timeoutMs) => {
    try {
      return resultOf(ended, await withTimeout(timeoutMs, isCommitted()));
    } catch (error) {
      return refuse("store_unavailable", "The store could not say if the transaction committed.", error);
    }
  };
}

function resultOf(ended: Outcome, committed: boolean): Outcome {
  if (committed === isSuccess(ended)) return ended;
  if (!committed) {
    return refuse(
      "handler_failed",
      "The transaction did not commit, or finishInTransaction was not awaited.",
    );
  }
  if (hasCode(ended.error, "run_already_finished")) {
    return { code: "duplicate_run", message: "Another transaction had recorded the run." };
  }
  return {
    code: "handled",
    message: "The transaction committed, though the work then failed.",
    error: ended.error,
  };
}
