import { CallbackError } from "../support/errors.js";
import { describeType } from "../support/values.js";
import { type Call, FOREVER_MS, type Reply } from "./backend.js";
import type { CallbackStores, Claim, OccurrenceStore, RunClaim } from "./stores.js";

/** Both stores, or the replay store alone as a verifier has it. */
export type SomeStores = Pick<CallbackStores, "replay"> & Partial<CallbackStores>;

const notBelieved = (method: string, result: unknown, expected: string) =>
  new CallbackError(
    "store_unavailable",
    `The store's ${method} gave ${describeType(result)}, not ${expected}.`,
  );

/** Applies a call on one record through the stores' public methods, and checks what they give. */
export async function applyThroughStores(stores: SomeStores, call: Call): Promise<Reply> {
  const { operation, owner, leaseMs, redeliveryAttempt, strictOnceOnly } = call;
  const id = call.id.slice(call.id.indexOf(":") + 1);
  const claim: Claim = {
    id,
    owner,
    leaseMs,
    retainMs: call.retainMs < FOREVER_MS ? call.retainMs : Infinity,
  };
  const isRun = call.id.startsWith("run:");
  const store = (isRun ? stores.occurrences : stores.replay) as OccurrenceStore;
  const asked = isRun ? { ...claim, redeliveryAttempt, strictOnceOnly } : claim;
  const result: unknown = await store[operation](asked as RunClaim);

  if (operation === "claim") {
    if (result === "claimed" || result === "busy" || result === "finished") return { answer: result };
    throw notBelieved(operation, result, '"claimed", "busy" or "finished"');
  }
  if (operation === "renew") {
    if (typeof result === "boolean") return { answer: result ? "renewed" : "refused" };
    throw notBelieved(operation, result, "a boolean");
  }
  return { answer: "done" };
}
