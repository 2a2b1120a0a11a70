// A strict run that was handed off may finish without the stores hearing of it. So the hand-off leaves a mark:
// a second, long claim that only settling releases. While it stands, no redelivery runs.
import { type Call, runOnly } from "./backend.js";
import { releaseClaims, renewRun } from "./held-claims.js";
import { DOUBT_OWNER, doubtId } from "./ids.js";
import { LONGEST_DOUBT_MS } from "./limits.js";
import type { StoreAccess } from "./store-access.js";
import { notePendingWrite } from "./unrecorded.js";
import { writeUntilStored } from "./write-until-stored.js";

/** The mark that belongs to a run's claim. */
export const doubtMarkOf = (claim: Call): Call => ({
  ...runOnly(claim),
  id: doubtId(claim.id),
  owner: DOUBT_OWNER,
  leaseMs: Math.min(claim.retainMs, LONGEST_DOUBT_MS),
  redeliveryAttempt: 0,
});

/** Whether the run is in doubt. Any store can tell, by renewing the mark. Rejects if the store fails. */
export async function isInDoubt(access: StoreAccess, claim: Call): Promise<boolean> {
  const mark = doubtMarkOf(claim);
  return access.unrecorded.finishes.has(mark.id) || (await renewRun(access, { ...mark, leaseMs: 1 }));
}

/** Marks the run as in doubt, and gives whether it surely was not before. Never rejects or gives up. */
export async function markInDoubt(access: StoreAccess, claim: Call): Promise<boolean> {
  const mark = doubtMarkOf(claim);
  const asking = isInDoubt(access, claim).catch(() => true);
  // Until the store has the mark, this process answers for it, as it does for a finish.
  const forget = notePendingWrite(access.unrecorded, mark);
  const wasInDoubt = await asking;
  await writeUntilStored(access, mark, forget);
  return !wasInDoubt;
}

/** Takes the mark away. Never rejects. */
export const clearDoubt = (access: StoreAccess, claim: Call): Promise<void> =>
  releaseClaims(access, doubtMarkOf(claim));
