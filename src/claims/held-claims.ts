// One owner's claims, from taking them to finishing or releasing them, on a store that may fail or stall.
// `claim` is the call that takes them: the run's, the delivery's, or both as a pair.
import { REPLAY_WINDOW_MS } from "../protocol/timestamp.js";
import { storeError } from "../support/errors.js";
import { waitUpTo } from "../support/time.js";
import { BACKGROUND } from "../support/waiting.js";
import { type Call, callFor, type Reply, runOnly } from "./backend.js";
import { MAX_RETRYING } from "./limits.js";
import { emitFault, type StoreAccess, send } from "./store-access.js";
import type { RunClaim } from "./stores.js";
import { notePendingWrite, replyFromHere } from "./unrecorded.js";
import { type OnStored, writeUntilStored } from "./write-until-stored.js";

/** The claim on a run and, if its id is given, on the delivery too. */
export function runClaimCall(claim: RunClaim, deliveryClaimId?: string): Call {
  const call = callFor("claim", "run", claim);
  call.deliveryRecordId = deliveryClaimId && `delivery:${deliveryClaimId}`;
  return call;
}

/** The claim on a delivery alone. It needs no renewal, as it outlasts the delivery's freshness. */
export const deliveryClaimCall = (id: string, owner: string): Call =>
  callFor("claim", "delivery", { id, owner, leaseMs: REPLAY_WINDOW_MS, retainMs: REPLAY_WINDOW_MS });

const sendRelease = async (access: StoreAccess, claim: Call) =>
  send(access, { ...claim, operation: "release" });

/** Asks for the claims, and rejects if the store fails. Unless the answer is "claimed", none is held. */
export async function takeClaims(access: StoreAccess, claim: Call): Promise<Reply> {
  const { unrecorded } = access;
  let localReply = replyFromHere(unrecorded, claim);
  if (localReply) return localReply;
  if (unrecorded.retrying >= MAX_RETRYING) throw storeError("Too much work is unrecorded.");

  // Waited for only briefly, or the 503 of a stalled store would take two timeouts.
  const undo = () => waitUpTo(access.storeTimeoutMs / 50, sendRelease(access, claim));
  const leaseEndsAt = performance.now() + claim.leaseMs;
  try {
    const reply = await send(access, claim);
    if (reply.answer !== "claimed") return reply;
    // A run here may have lost its lease, or finished, while this claim was on its way.
    localReply = replyFromHere(unrecorded, claim);
    if (localReply) await undo();
    else if (performance.now() >= leaseEndsAt) throw storeError("The claim took over leaseMs.");
    return localReply ?? reply;
  } catch (error) {
    // A failed claim may have landed.
    await undo();
    throw error;
  }
}

/** Extends the run's lease, and gives whether it is still this owner's. Rejects if the store fails. */
export async function renewRun(access: StoreAccess, claim: Call, background?: boolean): Promise<boolean> {
  const { answer } = await send(access, { ...runOnly(claim), operation: "renew" }, background);
  return answer === "renewed";
}

/**
 * Like `renewRun`, but after a refusal it claims the run again if `mayRetake` says so. A store may have swept a
 * lease that ended, so a refusal does not show that anyone else has the run.
 */
export const renewOrRetake = async (
  access: StoreAccess,
  claim: Call,
  mayRetake = () => true,
): Promise<boolean> =>
  (await renewRun(access, claim, BACKGROUND)) ||
  (mayRetake() && (await send(access, runOnly(claim), BACKGROUND)).answer === "claimed");

/**
 * Records the finish. It never gives up and never releases, as either would invite a second run. Until
 * `onRecorded` is called, this process refuses duplicates itself.
 */
export function finishClaims(access: StoreAccess, claim: Call, onRecorded?: OnStored): Promise<void> {
  const finish: Call = { ...claim, operation: "finish" };
  const forget = notePendingWrite(access.unrecorded, finish);
  return writeUntilStored(access, finish, () => {
    forget();
    return onRecorded?.();
  });
}

/** Gives the claims up, so that a retry can run. Never rejects: a lease ends by itself. */
export async function releaseClaims(access: StoreAccess, claim: Call): Promise<void> {
  await sendRelease(access, claim).catch((error) => emitFault(access, "release", error));
}
