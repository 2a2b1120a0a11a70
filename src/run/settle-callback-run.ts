import { doubtMarkOf } from "../claims/doubt.js";
import { runClaimCall } from "../claims/held-claims.js";
import { checkNamespace, claimId } from "../claims/ids.js";
import { accessTo, checkStores, newOwner, send } from "../claims/store-access.js";
import type { CallbackStores } from "../claims/stores.js";
import { readOccurrenceId } from "../protocol/headers.js";
import type { CallbackCompletionStatus } from "../protocol/report.js";
import { checkStatus } from "./report-completion.js";

/**
 * An operator's verdict on a run in doubt. After `succeeded` the run counts as finished for ever; after
 * `failed` a redelivery may run. It never erases a finish, sends no report, and rejects if the store fails.
 *
 * @example
 * await settleCallbackRun(stores, "occ_01HZX3V7", "succeeded");
 */
export async function settleCallbackRun(
  stores: CallbackStores,
  occurrenceId: string,
  status: CallbackCompletionStatus,
  { namespace }: { namespace?: string | undefined } = {},
): Promise<void> {
  checkStores(stores, "stores.");
  checkStatus(status);
  checkNamespace(namespace);
  const access = accessTo(stores);
  const call = runClaimCall({
    id: claimId(namespace, readOccurrenceId(occurrenceId)),
    owner: newOwner(access),
    leaseMs: 1,
    retainMs: Infinity,
    redeliveryAttempt: 0,
    strictOnceOnly: true,
  });
  if (status === "succeeded") await send(access, { ...call, operation: "finish" });
  await send(access, { ...doubtMarkOf(call), operation: "release" });
}
