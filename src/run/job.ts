import type { Call, Reply } from "../claims/backend.js";
import { type CallbackCompletion, readClaims } from "../claims/completion.js";
import { clearDoubt } from "../claims/doubt.js";
import { runClaimCall, takeClaims } from "../claims/held-claims.js";
import { splitClaimId } from "../claims/ids.js";
import { LEASE_MS } from "../claims/limits.js";
import { accessTo, checkStores, newOwner, type StoreAccess, send } from "../claims/store-access.js";
import type { CallbackStores } from "../claims/stores.js";
import { isSuccess, type Outcome } from "../protocol/outcomes.js";
import { CallbackError } from "../support/errors.js";
import { emit, type OnEvent } from "../support/events.js";
import { checkFunctions, checkNumbers } from "../support/options.js";
import { linkToRun } from "./link.js";
import { prepareReport } from "./report-completion.js";
import { type ReportOptions, reportWithOptions } from "./report-options.js";
import { enter, idempotencyKeyOf, perform, type Run, settle, startRun } from "./run.js";
import { emitUnreported } from "./send-report.js";
import type { Settlement } from "./settle.js";

/** What a job's work gets. `finishInTransaction` takes it too. */
export interface CallbackJob {
  /** Aborts when the lease is lost. Once it is taken, a return after the abort is a failure. */
  readonly signal: AbortSignal;
  /** The same as the delivery's. */
  readonly idempotencyKey: string;
}

/** Options of `runCallbackJob`. */
export interface CallbackJobOptions extends Pick<ReportOptions, "fetch"> {
  /** The receiver's stores. */
  stores: CallbackStores;
  /** How long the run stays claimed without renewal. Default 30,000. */
  leaseMs?: number | undefined;
  /** Gets background faults. */
  onEvent?: OnEvent | undefined;
  /** Aborts the work's signal, and stops the report. */
  signal?: AbortSignal | undefined;
}

/** How a job ended. */
export interface CallbackJobResult {
  /** `work` is not called for `duplicate`, where the run had finished, or `busy`, where another holds it. */
  outcome: "succeeded" | "duplicate" | "busy" | "failed";
  /** Whether Greatwait accepted a report. */
  reported: boolean;
  /** What `work` threw, or else why the report did not land. */
  error?: unknown;
}

const DUPLICATE: Outcome = { code: "duplicate_run", message: "The run already finished." };

function outcomeOf(result: Outcome): CallbackJobResult["outcome"] {
  if (result.code === "duplicate_run") return "duplicate";
  return isSuccess(result) ? "succeeded" : "failed";
}

/** Releases the hand-off's claims, if they still stand, and asks for the job's own. */
async function takeOver(access: StoreAccess, handOffCall: Call, claimCall: Call): Promise<Reply> {
  // The handler that queued this job may still be running in this process.
  const { leases } = access.unrecorded;
  if (leases.get(handOffCall.id)?.() === handOffCall.owner) leases.delete(handOffCall.id);
  try {
    await send(access, { ...handOffCall, operation: "release" });
    return await takeClaims(access, claimCall);
  } catch (cause) {
    throw new CallbackError("store_unavailable", "The job did not start, as the store failed.", { cause });
  }
}

/** Does the work as step 11 does, with the caller's signal joined to the lease's. */
async function workOn(
  run: Run,
  work: (job: CallbackJob) => unknown,
  stop?: AbortSignal,
): Promise<Settlement> {
  let signal: AbortSignal | undefined;
  const job = {
    idempotencyKey: idempotencyKeyOf(run.call),
    get signal() {
      signal ??= linkToRun(
        stop ? AbortSignal.any([run.lease.takeSignal(), stop]) : run.lease.takeSignal(),
        run,
      );
      return signal;
    },
  };
  enter(run, { name: "working" });
  const ended = await perform(run, async () => {
    await work(linkToRun(job, run));
    signal?.throwIfAborted();
  });
  return settle(run, ended);
}

/**
 * A queue worker's whole job, for work that was handed off with `delivery.defer()`. It claims the run, renews
 * the lease while `work` runs, records the result and reports it. It rejects only if nothing ran, so a queue
 * that retries on rejection never repeats work.
 *
 * @example
 * new Worker("exports", (job) => runCallbackJob(job.data.completion, () => build(job.data), { stores }));
 */
export async function runCallbackJob(
  completion: CallbackCompletion | undefined,
  work: (job: CallbackJob) => unknown,
  options: CallbackJobOptions,
): Promise<CallbackJobResult> {
  const { stores, leaseMs = LEASE_MS, signal } = options ?? {};
  checkFunctions({ work });
  checkStores(stores, "stores.");
  checkNumbers({ leaseMs });
  const { target, events } = prepareReport(completion, options);
  const { runClaim: handOffClaim, deliveryClaimId } = readClaims(target);
  events.known = {
    occurrenceId: splitClaimId(handOffClaim.id).id,
    deliveryId: splitClaimId(deliveryClaimId).id,
  };
  signal?.throwIfAborted();

  // An owner of the job's own, so that two copies of one job keep each other out.
  const access = { ...accessTo(stores), ...events };
  const claim = { ...handOffClaim, owner: newOwner(access), leaseMs };
  const call = runClaimCall(claim);
  const claimedAt = performance.now();
  const { answer } = await takeOver(access, runClaimCall(handOffClaim, deliveryClaimId), call);
  if (answer === "busy") return { outcome: "busy", reported: false };

  let settlement: Settlement;
  if (answer === "finished") {
    // The mark stays while only this process knows of the finish.
    const canClear = claim.strictOnceOnly && !access.unrecorded.finishes.has(call.id);
    settlement = { result: DUPLICATE, recorded: canClear ? clearDoubt(access, call) : Promise.resolve() };
  } else {
    const run = startRun(access, call, claimedAt, Infinity);
    run.handOff = {
      owner: handOffClaim.owner,
      marked: claim.strictOnceOnly ? Promise.resolve(true) : undefined,
    };
    settlement = await workOn(run, work, signal);
  }

  const { result } = settlement;
  if (!isSuccess(result)) emit(events, { ...result, code: "deferred_failed" });
  const reportError = await reportWithOptions(target, settlement, options).catch((error) => {
    emitUnreported(events, error);
    return error;
  });
  const failure = isSuccess(result)
    ? undefined
    : (result.error ?? new CallbackError(result.code, result.message));
  const error = failure ?? reportError;
  return { outcome: outcomeOf(result), reported: !reportError, ...(error === undefined ? {} : { error }) };
}
