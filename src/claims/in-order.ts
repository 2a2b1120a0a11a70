import { ignore } from "../support/time.js";
import { type Apply, type Call, deliveryCallOf, type Reply, runOnly } from "./backend.js";
import { deliveryFollowUp } from "./rules.js";

/**
 * Applies a pair through something that takes one record at a time. `onFault` gets the failure of a call
 * that only tidies up the delivery's record, which does not change the reply.
 */
export async function applyInOrder(
  apply: Apply,
  pair: Call,
  onFault: (operation: "finish" | "release", error: unknown) => void = ignore,
): Promise<Reply> {
  const { deliveryRecordId } = pair;
  if (deliveryRecordId === undefined) return apply(pair);
  const deliveryCall = deliveryCallOf(pair, deliveryRecordId);

  if (pair.operation !== "claim") {
    // Both are sent whatever becomes of the other, and together so that they can share a round trip.
    const sent = [runOnly(pair), deliveryCall].map(async (call) => apply(call));
    // Wait for both, then throw the first failure.
    await Promise.allSettled(sent);
    await Promise.all(sent);
    return { answer: "done" };
  }

  const { answer } = await apply(deliveryCall);
  if (answer !== "claimed") return { answer, byDelivery: true };

  const reply = await apply(runOnly(pair));
  const operation = deliveryFollowUp(reply);
  if (operation) {
    try {
      await apply({ ...deliveryCall, operation });
    } catch (error) {
      onFault(operation, error);
    }
  }
  return reply;
}
