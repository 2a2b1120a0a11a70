// A strict run that was handed off may finish without the stores hearing of it. So the hand-off leaves a mark:
// a second, long claim that only settling releases. While it stands, no redelivery runs.

import { ignore } from "../support/time.js";
import { Claims } from "./held-claims.js";
import { DOUBT_OWNER, doubtId } from "./ids.js";
import { insist } from "./insist.js";

const CENTURY_MS = 100 * 365 * 86_400_000;

function markOf({ ledger, call, inBackground }: Claims): Claims {
  const mark = {
    ...call,
    id: doubtId(call.id),
    owner: DOUBT_OWNER,
    leaseMs: Math.min(call.retainMs, CENTURY_MS),
    redeliveryAttempt: 0,
    deliveryId: undefined,
  };
  return new Claims(ledger, mark, inBackground);
}

/** Marks the run as in doubt. Never rejects, and never gives up. */
export async function markInDoubt(run: Claims): Promise<void> {
  const { ledger, call, inBackground } = markOf(run);
  await insist(ledger, call, inBackground, ignore);
}

/** Whether the run is in doubt. Any store can tell, by renewing the mark. Rejects if the store fails. */
export const isInDoubt = (run: Claims): Promise<boolean> => markOf(run).renew(1);

/** Takes the mark away. Never rejects. */
export const clearDoubt = (run: Claims): Promise<void> => markOf(run).release();

/** Takes the mark away, or rejects. */
export async function clearDoubtOrFail(run: Claims): Promise<void> {
  await run.ledger.send({ ...markOf(run).call, operation: "release" });
}
