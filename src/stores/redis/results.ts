// Reads what the scripts give back. Nothing is coerced: what is not exactly as expected gives `undefined`.
import type { Answer, Call, Operation, Reply } from "../../claims/backend.js";
import type { ClaimRecord } from "../../claims/record.js";

const PLAIN_ANSWERS: Record<Operation, Answer[]> = {
  claim: ["claimed", "finished"],
  renew: ["renewed", "refused"],
  finish: ["done"],
  release: ["done"],
};

/** Reads the answer to a call, if it is one that this call can get. */
export function replyTo(call: Call, text: unknown): Reply | undefined {
  const answer = PLAIN_ANSWERS[call.operation].find((possible) => possible === text);
  if (answer) return { answer };
  if (call.operation !== "claim" || typeof text !== "string") return undefined;
  if (text.startsWith("busy ")) return { answer: "busy", heldBy: text.slice("busy ".length) };
  if (call.deliveryRecordId === undefined) return undefined;
  if (text === "delivery_busy") return { answer: "busy", byDelivery: true };
  return text === "delivery_finished" ? { answer: "finished", byDelivery: true } : undefined;
}

/** Reads the text of a record. */
export function recordIn(text: string): ClaimRecord | undefined {
  const fields = /^([01]) (\d+) (\d+) (\d+) (.*)$/s.exec(text);
  if (!fields) return undefined;
  const [, automatic, redelivery, retainUntil, leaseUntil, owner] = fields;
  return {
    automaticFinished: automatic === "1",
    redeliveryFinished: Number(redelivery),
    retainUntil: Number(retainUntil),
    owner: leaseUntil === "0" ? undefined : owner,
    leaseUntil: Number(leaseUntil),
  };
}

/** Whether a value is a list of strings. */
export const isTextList = (value: unknown): value is string[] =>
  Array.isArray(value) && value.every((item) => typeof item === "string");

/** Reads a list of ids. An empty one comes as `false`, since Lua cannot tell it from an empty object. */
export function idsIn(value: unknown): string[] | undefined {
  if (value === false) return [];
  return isTextList(value) ? value : undefined;
}
