import type { StoreAccess } from "../claims/store-access.js";
import type { Authentic, CallbackCompletionTarget } from "../protocol/envelope.js";
import { isSuccess, type Outcome } from "../protocol/outcomes.js";
import { callHook, emit } from "../support/events.js";
import { nextTurn } from "../support/turn.js";
import { type CallbackDelivery, Delivery } from "./delivery.js";
import { enter, isSettled, leaveToWorker, perform, type Run, settle } from "./run.js";
import { type CallbackSchema, validate } from "./schema.js";
import { emitUnreported, sendReport } from "./send-report.js";

/** The user's side of step 11. */
export interface Handling {
  handler: (delivery: CallbackDelivery) => unknown;
  onHandlerError: (error: unknown, delivery: CallbackDelivery) => unknown;
  schema: CallbackSchema<unknown> | undefined;
  now: () => number;
}

/** The request's side of step 11. */
export interface RunContext extends StoreAccess {
  /** Whether the host stops running code once it has answered. */
  awaitDeferred?: boolean | undefined;
  /** Set once it has a slot. Called when the user's code has ended for good, so that the next run can start. */
  releaseSlot?: (() => void) | undefined;
}

const DEFERRED: Outcome = { code: "deferred", message: "The work is deferred." };

/** Step 11 for a delivery: does its work and says how that ended, for the caller to settle, unless it is deferred. */
export async function runDelivery(
  run: Run,
  callback: Authentic,
  { handler, onHandlerError, schema, now }: Handling,
  context: RunContext,
): Promise<Outcome> {
  let { data } = callback.envelope;
  if (schema) {
    const validated = await validate(schema, data);
    if (!validated.ok) return validated;
    data = validated.data;
  }

  const delivery = new Delivery(run, callback, data, now);
  const onError = (error: unknown) => callHook(() => onHandlerError(error, delivery));
  enter(run, { name: "handling" });
  const handled = await perform(run, () => handler(delivery), onError);
  const deferral = isSuccess(handled) && run.state.name === "handling" && run.state.deferral;
  if (!deferral) return handled;

  const { work } = deferral;
  if (!work) {
    context.releaseSlot?.();
    await leaveToWorker(run, deferral);
    return DEFERRED;
  }

  enter(run, { name: "working" });
  if (context.awaitDeferred) return perform(run, work, onError);

  // A turn later, so that the 202 leaves first even if the work starts with a long synchronous stretch.
  const working = nextTurn().then(() => perform(run, work, onError));
  const target = delivery.completion as CallbackCompletionTarget;
  context.inBackground(working.then((worked) => reportWith(run, worked, target, context)));
  return DEFERRED;
}

/** Settles a run that was answered with 202, and reports it unless the user has. */
async function reportWith(
  run: Run,
  ended: Outcome,
  target: CallbackCompletionTarget,
  context: RunContext,
): Promise<void> {
  context.releaseSlot?.();
  const reportedByHand = isSettled(run);
  const settlement = await settle(run, ended);
  if (!isSuccess(settlement.result)) emit(context, { ...settlement.result, code: "deferred_failed" });
  if (!reportedByHand) await sendReport(target, settlement).catch((error) => emitUnreported(context, error));
  await settlement.recorded;
}
