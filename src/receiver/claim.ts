import type { Reply } from "../claims/backend.js";
import { isInDoubt } from "../claims/doubt.js";
import type { Claims } from "../claims/held-claims.js";
import { holderOf } from "../claims/ids.js";
import type { Outcome } from "../protocol/outcomes.js";

const storeFailed = (error: unknown): Outcome => ({
  code: "store_unavailable",
  message: "The store failed to take a claim.",
  error,
});

function refusalOf({ answer, byDelivery, heldBy }: Reply, claims: Claims): Outcome {
  const ofDelivery = byDelivery || claims.call.id.startsWith("delivery:");
  if (answer === "finished") {
    if (ofDelivery) return { code: "duplicate_delivery", message: "The delivery already finished." };
    return { code: "duplicate_run", message: "The run already finished." };
  }
  if (ofDelivery) return { code: "in_progress", message: "The delivery is in progress." };

  const held = holderOf(heldBy ?? "");
  if (held.since.getTime() === 0) return { code: "in_progress", message: "The run is in progress." };
  Object.assign(claims.ledger.events.known, held);
  return {
    code: "in_progress",
    message: `The run is in progress on ${held.holder} since ${held.since.toJSON()}.`,
  };
}

/** Takes the claims. Gives nothing if they are now held, and otherwise how the request ends. */
export async function claimOrRefuse(claims: Claims): Promise<Outcome | undefined> {
  try {
    const reply = await claims.take();
    return reply.answer === "claimed" ? undefined : refusalOf(reply, claims);
  } catch (error) {
    return storeFailed(error);
  }
}

/** Gives held claims up again if the run may have finished elsewhere without the stores hearing of it. */
export async function refuseIfInDoubt(claims: Claims): Promise<Outcome | undefined> {
  let refusal: Outcome;
  try {
    if (!(await isInDoubt(claims))) return undefined;
    const message =
      "The run was handed off, and its result is unknown. Find out, then call settleCallbackRun.";
    refusal = { code: "run_in_doubt", message };
  } catch (error) {
    refusal = storeFailed(error);
  }
  await claims.release();
  return refusal;
}
