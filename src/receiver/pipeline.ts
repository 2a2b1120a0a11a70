// The protocol's eleven steps, from a request to its outcome. Each is marked by its number.
//
//   1, 2   the body as bytes, up to the limit      authenticate.ts, with an adapter's reader
//   3, 4   the headers, then the timestamp         authenticate.ts
//   5, 6   the key, then the signature             authenticate.ts
//   7      the envelope's occurrence id            authenticate.ts
//   8      the delivery's claim                    here, by the rules in claims/rules.ts
//   9      the trigger                             here
//   10     the run's claim                         here, by the same rules
//   11     the work, and settling both claims      run/run-delivery.ts, through the states in run/run.ts
import { runClaimCall } from "../claims/held-claims.js";
import { claimId } from "../claims/ids.js";
import { newOwner } from "../claims/store-access.js";
import { type Authentic, type CallbackEnvelope, isRedelivery, parseEnvelope } from "../protocol/envelope.js";
import { type Checked, type Outcome, refuse } from "../protocol/outcomes.js";
import type { CallbackRequest } from "../protocol/request.js";
import { settle, startRun } from "../run/run.js";
import { type RunContext, runDelivery } from "../run/run-delivery.js";
import { ignore, isPromise } from "../support/time.js";
import { authenticate } from "./authenticate.js";
import { claimOrRefuse, refuseIfInDoubt } from "./refusals.js";
import type { ReceiverSettings } from "./settings.js";
import type { TakeSlot } from "./slots.js";

type Waiting = Omit<Authentic, "envelope"> & { envelope: CallbackEnvelope | undefined };

/** Takes a request through the protocol. */
export async function handleRequest(
  request: CallbackRequest,
  context: RunContext,
  settings: ReceiverSettings,
  takeSlot: TakeSlot,
): Promise<Outcome> {
  // 1 to 7. Prove that the delivery is genuine.
  const authentic: Checked<Waiting> = await authenticate(request, settings, context);
  if (!authentic.ok) return authentic;

  // Wait for a slot, holding no claim.
  const slot = takeSlot();
  if (isPromise(slot)) {
    // Only the bytes are kept for the wait, as parsed JSON can take many times their space.
    authentic.envelope = undefined;
    context.releaseSlot = await slot;
  } else context.releaseSlot = slot;
  if (!context.releaseSlot) return refuse("overloaded", "The wait is over maxWaitMs.");
  // The envelope is parsed again if it was dropped for the wait.
  const { rawBody, deliveryId, envelope = parseEnvelope(rawBody) as CallbackEnvelope } = authentic;

  // 9. Read the trigger. It comes before 8 here only so that both claims can share a round trip.
  const redeliveryAttempt = isRedelivery(envelope) ? envelope.attempt : 0;
  const strictOnceOnly = chooseStrictness(settings, envelope);
  if (typeof strictOnceOnly !== "boolean") return strictOnceOnly;
  const { maxRunMs, retainMs } = strictOnceOnly ? settings.strict : settings;

  // 8, 10. Claim the delivery id and then, unless that is refused, the run.
  const call = runClaimCall(
    {
      id: claimId(settings.namespace, envelope.occurrenceId),
      owner: newOwner(context),
      leaseMs: settings.leaseMs,
      retainMs,
      redeliveryAttempt,
      strictOnceOnly,
    },
    claimId(settings.namespace, deliveryId),
  );
  const claimedAt = performance.now();
  let refusal = await claimOrRefuse(context, call);
  // Only redeliveries are checked: an automatic retry means that Greatwait saw no success.
  if (!refusal && strictOnceOnly && redeliveryAttempt) refusal = await refuseIfInDoubt(context, call);
  if (refusal) return refusal;

  // 11. Do the work, then finish or release both claims.
  const run = startRun(context, call, claimedAt, maxRunMs);
  const ended = await runDelivery(run, { rawBody, envelope, deliveryId }, settings, context);
  if (ended.code === "deferred") return ended;
  context.releaseSlot();
  const { result, recorded } = await settle(run, ended);
  await recorded;
  return result;
}

/** A choice that fails is never read as "not strict", which could repeat a payment. */
function chooseStrictness(
  { strictOnceOnly }: ReceiverSettings,
  envelope: CallbackEnvelope,
): boolean | Outcome {
  let error: unknown;
  try {
    const choice: unknown = typeof strictOnceOnly === "function" ? strictOnceOnly(envelope) : strictOnceOnly;
    if (typeof choice === "boolean") return choice;
    // An async function's rejection would otherwise end the process.
    Promise.resolve(choice).catch(ignore);
  } catch (thrown) {
    error = thrown;
  }
  return refuse("handler_failed", "strictOnceOnly must return a boolean.", error);
}
