import { type Call, type Reply, runOnly } from "../claims/backend.js";
import { isInDoubt } from "../claims/doubt.js";
import { releaseClaims, takeClaims } from "../claims/held-claims.js";
import { holderOf } from "../claims/ids.js";
import { type StoreAccess, send } from "../claims/store-access.js";
import { type Refusal, refuse } from "../protocol/outcomes.js";

const storeFailed = (error: unknown) => refuse("store_unavailable", "The store failed.", error);

function refusalOf({ known }: StoreAccess, call: Call, reply: Reply): Refusal | undefined {
  if (reply.answer === "claimed") return undefined;
  const subject = !reply.byDelivery && call.id.startsWith("run:") ? "run" : "delivery";
  if (reply.answer === "finished") return refuse(`duplicate_${subject}`, `The ${subject} already finished.`);

  const held = holderOf(reply.heldBy ?? "");
  if (held.since.getTime() > 0) Object.assign(known, held);
  return refuse("in_progress", `The ${subject} is in progress.`);
}

/** Asks for the claims. Gives how the request ends, or nothing if they are now held. */
export const claimOrRefuse = (access: StoreAccess, call: Call): Promise<Refusal | undefined> =>
  takeClaims(access, call).then((reply) => refusalOf(access, call, reply), storeFailed);

async function doubtRefusal(access: StoreAccess, call: Call): Promise<Refusal | undefined> {
  if (await isInDoubt(access, call)) {
    return refuse("run_in_doubt", "The result is unknown. Check it, then call settleCallbackRun.");
  }
  // The mark may be gone because the run was settled as finished after our claim, so ask again.
  const reply = await send(access, runOnly(call));
  return reply.answer === "finished" ? refusalOf(access, call, reply) : undefined;
}

/** Gives held claims up again if the run may have finished elsewhere without the stores hearing of it. */
export async function refuseIfInDoubt(access: StoreAccess, call: Call): Promise<Refusal | undefined> {
  const refusal = await doubtRefusal(access, call).catch(storeFailed);
  if (refusal) await releaseClaims(access, call);
  return refusal;
}
