import { type CallbackCompletion, writeClaims } from "../claims/completion.js";
import { type StoreClaim, settleClaims } from "../claims/held-claims.js";
import { keepLease } from "../claims/lease.js";
import type { RunClaim } from "../claims/stores.js";
import type { Outcome } from "../protocol/outcomes.js";
import { isCompletionTarget } from "../protocol/report.js";
import type { Verified } from "../receiver/verifier.js";
import { CallbackError } from "../support/errors.js";
import { callHook, type Emit } from "../support/events.js";
import { sleep } from "../support/time.js";
import { type CallbackDelivery, Delivery, RUN, type Run } from "./delivery.js";
import type { CallbackSchema } from "./schema.js";
import { sendReport } from "./send-report.js";

/** Step 11 for one delivery, whose two claims are held. Deferred work is handed to `inBackground`, if given. */
export type Execute = (
  verified: Verified,
  claim: RunClaim,
  held: StoreClaim,
  emit: Emit,
  inBackground: ((work: Promise<void>) => void) | undefined,
) => Promise<Outcome>;

const HANDLED: Outcome = { code: "handled", message: "The work finished." };
const FAILED: Outcome = { code: "handler_failed", message: "The work failed." };
const DEFERRED: Outcome = { code: "deferred", message: "The work is deferred." };

/** Makes step 11: do the work under its lease, then settle both claims before giving the outcome. */
export function createExecute(
  handler: (delivery: CallbackDelivery) => unknown,
  onHandlerError: (error: unknown, delivery: CallbackDelivery) => unknown,
  schema: CallbackSchema<unknown> | undefined,
  maxRunMs: number,
  now: () => number,
): Execute {
  return async (verified, claim, held, emit, inBackground) => {
    const [, envelope, , deliveryClaim] = verified;
    let completion: CallbackCompletion | undefined;
    let deferredWork: (() => unknown) | undefined;
    /** Set by `defer`: the completion's deadline. */
    let deadline: number | undefined;
    let handlerEnded = false;
    /** Whether the user's own report said "succeeded"; unset until there is one. */
    let reported: boolean | undefined;

    const untilDeadlineMs = () => (deadline ? Math.ceil(deadline - now()) : 0);
    const lease = keepLease(
      held.renew,
      claim.leaseMs,
      (ms) => Math.max(maxRunMs - ms, untilDeadlineMs()),
      emit,
    );

    const settle = (succeeded: boolean) => {
      lease.stop();
      return settleClaims(held, deliveryClaim, succeeded);
    };

    const run: Run = {
      claim,
      signal: lease.signal,
      completion() {
        const target = envelope.completion;
        if (!completion && isCompletionTarget(target)) {
          completion = { ...target, claims: writeClaims(claim, deliveryClaim.id) };
          // The envelope's own is linked too, or a report through it would leave the run unrecorded.
          for (const live of [completion, target]) Object.defineProperty(live, RUN, { get: () => run });
        }
        return completion;
      },
      defer(work) {
        const target = run.completion();
        const isWork = work === undefined || typeof work === "function";
        if (!target || handlerEnded || deadline !== undefined || !isWork) {
          const rule = target
            ? "must be called once, in the handler, with a function or nothing"
            : "needs a valid completion";
          throw new CallbackError("invalid_defer", `defer() ${rule}.`);
        }
        deadline = Date.parse(target.deadline) || 0;
        deferredWork = work;
      },
      settle(succeeded) {
        reported = succeeded;
        return settle(succeeded);
      },
    };

    let { data } = envelope;
    try {
      if (schema) {
        const result = await schema["~standard"].validate(data);
        if (result.issues) throw result.issues;
        data = result.value;
      }
    } catch (error) {
      await settle(false);
      const issue = JSON.stringify(Object(error)[0] ?? error, ["message", "path", "key"]);
      return { code: "invalid_data", message: `The data does not match the schema: ${issue}`, error };
    }
    const delivery = new Delivery(run, verified, data);

    /** Runs the handler or its deferred work, and gives the failure if there is one. */
    async function attempt(work: (delivery: CallbackDelivery) => unknown): Promise<Outcome | undefined> {
      try {
        // Without its lease, work that has not started could repeat what another worker has finished.
        lease.throwIfAborted(true);
        await work(delivery);
        lease.throwIfAborted();
        return undefined;
      } catch (error) {
        callHook(onHandlerError, error, delivery);
        return { ...FAILED, error };
      } finally {
        handlerEnded = true;
      }
    }

    async function finishLater(work: () => unknown, target: CallbackCompletion): Promise<void> {
      // Lets the 202 leave first, in case the work starts with a long synchronous stretch.
      await sleep(0);
      const failure = await attempt(work);
      if (failure) emit({ ...failure, code: "deferred_failed" });
      if (reported !== undefined) return;
      await sendReport(target, failure ? "failed" : "succeeded", settle(!failure)).catch((error) =>
        emit({ code: "report_failed", message: error.message, error }),
      );
    }

    let failure = await attempt(handler);
    if (!failure && deadline !== undefined) {
      if (!deferredWork) {
        // One last renewal: a worker may report "failed" straight to Greatwait, and that retry must be able to run.
        lease.stop();
        await held.renew(Math.max(claim.leaseMs, claim.strictOnceOnly ? untilDeadlineMs() : 0));
        return DEFERRED;
      }
      if (inBackground) {
        inBackground(finishLater(deferredWork, completion as CallbackCompletion));
        return DEFERRED;
      }
      failure = await attempt(deferredWork);
    }
    if (reported === false) failure ??= FAILED;
    await settle(!failure);
    return failure ?? HANDLED;
  };
}
