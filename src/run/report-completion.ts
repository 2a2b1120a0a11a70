import { type CallbackCompletion, readClaims } from "../claims/completion.js";
import { runClaimCall } from "../claims/held-claims.js";
import { STORE_TIMEOUT_MS } from "../claims/limits.js";
import { accessTo, checkStores } from "../claims/store-access.js";
import type { CallbackStores } from "../claims/stores.js";
import { isSuccess, type Outcome } from "../protocol/outcomes.js";
import { type CallbackCompletionStatus, isCompletionTarget } from "../protocol/report.js";
import { CallbackError } from "../support/errors.js";
import { type Events, emit, eventsFor, type OnEvent } from "../support/events.js";
import { checkFunctions, checkOption } from "../support/options.js";
import { ignore } from "../support/time.js";
import { runOf } from "./link.js";
import { type ReportOptions, reportWithOptions } from "./report-options.js";
import { FINISHED, settle } from "./run.js";
import { type Settlement, settleClaims } from "./settle.js";
import { witnessOfCopy } from "./witness.js";

/** Options of `reportCallbackCompletion`. */
export interface CallbackCompletionOptions extends ReportOptions {
  /** The receiver's stores, through which a copy of a completion settles its claims. */
  stores?: CallbackStores | undefined;
  /** Gets the faults of `stores`, which never stop the report. */
  onEvent?: OnEvent | undefined;
}

const REPORTED_FAILED: Outcome = { code: "handler_failed", message: "The work was reported as failed." };

/** Throws `invalid_option` unless this is one of the two statuses. */
export function checkStatus(status: unknown): void {
  checkOption(status === "succeeded" || status === "failed", "status", '"succeeded" or "failed"');
}

/** Throws unless a report could be sent for this completion, with these options. Gives its events. */
export function prepareReport(
  completion: CallbackCompletion | undefined,
  { fetch: userFetch = ignore as never, onEvent = ignore, signal }: CallbackCompletionOptions,
): { target: CallbackCompletion; events: Events } {
  checkFunctions({ fetch: userFetch, onEvent });
  checkOption(signal === undefined || typeof signal?.aborted === "boolean", "signal", "an AbortSignal");
  if (!isCompletionTarget(completion)) {
    const message = "completion must be an object with a token and an HTTPS (or loopback HTTP) url.";
    throw new CallbackError("invalid_completion", message);
  }
  const events = eventsFor(onEvent);
  events.secrets.push(completion.token);
  return { target: completion, events };
}

async function recordCopy(
  completion: CallbackCompletion,
  result: Outcome,
  stores: CallbackStores | undefined,
  events: Events,
): Promise<void> {
  if (!stores) return;
  checkStores(stores, "stores.");
  const { runClaim, deliveryClaimId } = readClaims(completion);
  const held = { access: { ...accessTo(stores), ...events }, call: runClaimCall(runClaim, deliveryClaimId) };
  await settleClaims(held, result, runClaim.strictOnceOnly ? Promise.resolve(true) : undefined);
}

async function settleCopy(
  completion: CallbackCompletion,
  reported: Outcome,
  stores: CallbackStores | undefined,
  events: Events,
): Promise<Settlement> {
  const witness = completion.claims && witnessOfCopy(completion.claims.owner);
  const result = witness ? await witness(reported, STORE_TIMEOUT_MS) : reported;
  const recorded = recordCopy(completion, result, stores, events);
  // Its error is thrown once the report has gone out.
  recorded.catch(ignore);
  return { result, recorded };
}

/**
 * Ends work that was handed off with `delivery.defer()`: settles its claims, then tells Greatwait.
 * Throws `report_failed` if the report never lands. Claims that cannot be read still let the report go
 * out, and throw afterwards. A queue worker should use `runCallbackJob`, which also keeps repeats out.
 *
 * @example
 * await reportCallbackCompletion(job.completion, "succeeded", { stores });
 */
export async function reportCallbackCompletion(
  completion: CallbackCompletion | undefined,
  status: CallbackCompletionStatus,
  options: CallbackCompletionOptions = {},
): Promise<void> {
  checkStatus(status);
  const { target, events } = prepareReport(completion, options);
  const reported = status === "succeeded" ? FINISHED : REPORTED_FAILED;
  const run = runOf(target);
  const settlement = await (run
    ? settle(run, reported, "hand")
    : settleCopy(target, reported, options.stores, events));
  if (isSuccess(reported) && !isSuccess(settlement.result)) {
    emit(events, { ...settlement.result, code: "deferred_failed" });
  }
  await reportWithOptions(target, settlement, options);
}
