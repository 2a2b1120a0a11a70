// The claim rules, as pure functions. SQL and Lua restate them, and a differential test holds each to these.
import { type Call, deliveryCallOf, type Reply } from "./backend.js";
import { type ClaimRecord, isFinished, unlessExpired, withFactsOf, withoutLease } from "./record.js";

/** The reply to a call, and the record to keep: the same object if nothing changed, `undefined` for none. */
export interface Ruling {
  reply: Reply;
  next: ClaimRecord | undefined;
}

/** The record with the call's lease, which never ends earlier than the one that it had. */
const withLease = (record: ClaimRecord, { owner, leaseMs }: Call, now: number): ClaimRecord => ({
  ...record,
  owner,
  leaseUntil: Math.max(record.leaseUntil, now + leaseMs),
});

/** The facts that a finish adds to a record. */
export function factsOfFinish(call: Call, now: number): ClaimRecord {
  return {
    automaticFinished: call.redeliveryAttempt === 0,
    redeliveryFinished: call.redeliveryAttempt,
    retainUntil: now + call.retainMs,
    owner: undefined,
    leaseUntil: 0,
  };
}

/** Applies one call to one record. No call erases or lowers a finished fact, or shortens its retention. */
export function applyRule(stored: ClaimRecord | undefined, call: Call, now: number): Ruling {
  const record = unlessExpired(stored, now);
  switch (call.operation) {
    case "claim":
      if (isFinished(record, call)) return { reply: { answer: "finished" }, next: stored };
      // A client may resend a claim whose reply was lost, so an owner is not kept out by its own lease.
      if (record.leaseUntil > now && record.owner !== call.owner) {
        return { reply: { answer: "busy", heldBy: record.owner }, next: stored };
      }
      return { reply: { answer: "claimed" }, next: withLease(record, call, now) };
    case "renew":
      // A lease that has ended can still be renewed, as long as nobody else has taken it.
      if (stored?.owner !== call.owner) return { reply: { answer: "refused" }, next: stored };
      return { reply: { answer: "renewed" }, next: withLease(stored, call, now) };
    case "finish": {
      // Recorded even after a lost lease, since the work did finish.
      const finished = withFactsOf(record, factsOfFinish(call, now));
      return {
        reply: { answer: "done" },
        next: record.owner === call.owner ? withoutLease(finished) : finished,
      };
    }
    case "release":
      if (stored?.owner !== call.owner) return { reply: { answer: "done" }, next: stored };
      return { reply: { answer: "done" }, next: stored.retainUntil > now ? withoutLease(stored) : undefined };
  }
}

/** Applies a pair in the protocol's order: the delivery first, and the run only if that was not refused. */
export function applyPair(apply: (call: Call) => Reply, pair: Call): Reply {
  const { deliveryRecordId } = pair;
  if (deliveryRecordId === undefined) return apply(pair);
  const deliveryCall = deliveryCallOf(pair, deliveryRecordId);

  const { answer } = apply(deliveryCall);
  if (answer === "busy" || answer === "finished") return { answer, byDelivery: true };

  const reply = apply(pair);
  const operation = deliveryFollowUp(reply);
  if (operation) apply({ ...deliveryCall, operation });
  return reply;
}

/** A pair's two records. */
export interface Pair {
  delivery: ClaimRecord | undefined;
  run: ClaimRecord | undefined;
}

/** Applies a pair to its two records. */
export function applyPairRule(stored: Pair, pair: Call, now: number): { reply: Reply; next: Pair } {
  const next = { ...stored };
  const reply = applyPair((call) => {
    const kind = call.id === pair.id ? "run" : "delivery";
    const ruling = applyRule(next[kind], call, now);
    next[kind] = ruling.next;
    return ruling.reply;
  }, pair);
  return { reply, next };
}

/** What becomes of a claimed delivery whose run was refused. */
export function deliveryFollowUp({ answer }: Reply): "finish" | "release" | undefined {
  if (answer === "finished") return "finish";
  return answer === "busy" ? "release" : undefined;
}
