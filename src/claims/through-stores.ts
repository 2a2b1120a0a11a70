import { storeError } from "../support/errors.js";
import { type Call, claimIdOf, FOREVER_MS, type Reply } from "./backend.js";
import type { CallbackStores, OccurrenceStore, ReplayStore } from "./stores.js";

/** Both stores, or the replay store alone as a verifier has it. */
export type SomeStores = Pick<CallbackStores, "replay"> & Partial<CallbackStores>;

/** Applies a call on one record through the stores' public methods, and checks what they give. */
export async function applyThroughStores(stores: SomeStores, call: Call): Promise<Reply> {
  const { operation, owner, leaseMs, redeliveryAttempt, strictOnceOnly } = call;
  const id = claimIdOf(call.id);
  const claim = { id, owner, leaseMs, retainMs: call.retainMs < FOREVER_MS ? call.retainMs : Infinity };
  const result: unknown = await (call.id.startsWith("run:")
    ? (stores.occurrences as OccurrenceStore)[operation]({ ...claim, redeliveryAttempt, strictOnceOnly })
    : stores.replay[operation as keyof ReplayStore](claim));

  if (operation === "finish" || operation === "release") return { answer: "done" };
  if (operation === "renew" && typeof result === "boolean") return { answer: result ? "renewed" : "refused" };
  if (operation === "claim" && (result === "claimed" || result === "busy" || result === "finished")) {
    return { answer: result };
  }
  throw storeError(`The store's ${operation} gave an unknown answer.`);
}
