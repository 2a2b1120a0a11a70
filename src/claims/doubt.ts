// A strict run that was handed off may finish without the stores hearing of it. So the hand-off leaves a mark:
// a second, long claim that only settling releases. While it stands, no redelivery runs.
import { Claims } from "./held-claims.js";
import { DOUBT_OWNER, doubtId } from "./ids.js";
import { writeUntilStored } from "./write-until-stored.js";

const CENTURY_MS = 100 * 365 * 86_400_000;

/** The mark that belongs to a run's claims. */
export function doubtMarkOf({ access, call, inBackground }: Claims): Claims {
  const mark = {
    ...call,
    id: doubtId(call.id),
    owner: DOUBT_OWNER,
    leaseMs: Math.min(call.retainMs, CENTURY_MS),
    redeliveryAttempt: 0,
    deliveryRecordId: undefined,
  };
  return new Claims(access, mark, inBackground);
}

/** Whether the run is in doubt. Any store can tell, by renewing the mark. Rejects if the store fails. */
export async function isInDoubt(claims: Claims): Promise<boolean> {
  const mark = doubtMarkOf(claims);
  return mark.access.unrecorded.covers(mark.call) || (await mark.renew(1));
}

/** Marks the run as in doubt, and gives whether it surely was not before. Never rejects or gives up. */
export async function markInDoubt(claims: Claims): Promise<boolean> {
  const { access, call, inBackground } = doubtMarkOf(claims);
  const asking = isInDoubt(claims).catch(() => true);
  // Until the store has the mark, this process answers for it, as it does for a finish.
  access.unrecorded.add(call);
  const wasInDoubt = await asking;
  await writeUntilStored(access, call, inBackground, () => access.unrecorded.remove(call));
  return !wasInDoubt;
}

/** Takes the mark away. Never rejects. */
export const clearDoubt = (claims: Claims): Promise<void> => doubtMarkOf(claims).release();
