import { isInDoubt } from "../claims/doubt.js";
import type { Claims, ClaimVerdict } from "../claims/held-claims.js";
import { holderOf } from "../claims/ids.js";
import type { Outcome } from "../protocol/outcomes.js";

const storeFailed = (error: unknown): Outcome => ({
  code: "store_unavailable",
  message: "The store failed to take a claim.",
  error,
});

/** How a request ends after asking for its claims; nothing, if they are now held. */
export function refusalOf(verdict: ClaimVerdict, claims: Claims): Outcome | undefined {
  if (verdict.answer === "claimed") return undefined;
  if (verdict.answer === "failed") return storeFailed(verdict.error);

  const subject = verdict.byDelivery || claims.call.id.startsWith("delivery:") ? "delivery" : "run";
  if (verdict.answer === "finished")
    return { code: `duplicate_${subject}`, message: `The ${subject} already finished.` };

  const held = holderOf(verdict.heldBy ?? "");
  if (held.since.getTime() === 0) return { code: "in_progress", message: `The ${subject} is in progress.` };
  claims.access.events.learn(held);
  return {
    code: "in_progress",
    message: `The ${subject} is in progress on ${held.holder} since ${held.since.toJSON()}.`,
  };
}

async function doubtRefusal(claims: Claims): Promise<Outcome | undefined> {
  if (await isInDoubt(claims)) {
    const message =
      "The run was handed off, and its result is unknown. Find out, then call settleCallbackRun.";
    return { code: "run_in_doubt", message };
  }
  // The mark may be gone because the run was settled as finished after our claim, so ask again.
  const reply = await claims.access.send({ ...claims.call, deliveryRecordId: undefined });
  return reply.answer === "finished" ? refusalOf(reply, claims) : undefined;
}

/** Gives held claims up again if the run may have finished elsewhere without the stores hearing of it. */
export async function refuseIfInDoubt(claims: Claims): Promise<Outcome | undefined> {
  const refusal = await doubtRefusal(claims).catch(storeFailed);
  if (refusal) await claims.release();
  return refusal;
}
