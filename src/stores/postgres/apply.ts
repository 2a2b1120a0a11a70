import { type Answer, type Call, deliveryCallOf, type Operation, type Reply } from "../../claims/backend.js";
import { parseJson, unexpectedReply } from "../shared/replies.js";
import { type Driver, queryText } from "./client.js";
import { hasSqlState, joinedTransaction } from "./errors.js";
import { textArray } from "./statements.js";
import type { Place } from "./tables.js";

/** Calls of one operation, with distinct ids. */
export interface Batch {
  operation: Operation;
  calls: Call[];
  /** Whether to delete some expired rows too. */
  sweep: boolean;
}

/** A reply for each call; or `locked` if another transaction was in the way, and nothing was written. */
export type BatchResult = Reply[] | "locked";

const ANSWERS: Record<Operation, Answer[]> = {
  claim: ["claimed", "finished"],
  renew: ["renewed", "refused"],
  finish: ["done"],
  release: ["done"],
};

// A lock timeout, a serialization failure (if the pool's default level is above read committed), a deadlock.
const IN_THE_WAY = ["55P03", "40001", "40P01"];

const durationOf = (call: Call) => (call.operation === "finish" ? call.retainMs : call.leaseMs);

/** The parameters that both functions end with. */
const callParameters = (calls: Call[]): string[] => [
  textArray(calls.map((call) => call.owner)),
  `{${calls.map(durationOf)}}`,
  `{${calls.map((call) => call.redeliveryAttempt)}}`,
  `{${calls.map((call) => call.strictOnceOnly)}}`,
];

async function callFunction(driver: Driver, statement: string, values: string[]): Promise<string> {
  let reply: string;
  try {
    reply = await queryText(driver, statement, values);
  } catch (error) {
    if (hasSqlState(error, IN_THE_WAY)) return "locked";
    throw error;
  }
  if (reply === "joined") throw joinedTransaction();
  return reply;
}

function readAnswer(driver: Driver, operation: Operation, text: unknown): Reply {
  const answer = ANSWERS[operation].find((expected) => expected === text);
  if (answer) return { answer };
  if (operation === "claim" && typeof text === "string" && text.startsWith("busy ")) {
    return { answer: "busy", heldBy: text.slice("busy ".length) };
  }
  throw unexpectedReply(driver.name, text);
}

/** Applies a batch in one round trip. */
export async function applyBatch(driver: Driver, place: Place, batch: Batch): Promise<BatchResult> {
  const { operation, calls, sweep } = batch;
  // A pair is two records, its delivery first. Positions count from 1, as in SQL.
  const records: Call[] = [];
  const partners: number[] = [];
  for (const call of calls) {
    const position = records.length + 1;
    if (call.deliveryRecordId !== undefined) {
      records.push(deliveryCallOf(call, call.deliveryRecordId));
      partners.push(position + 1);
    }
    records.push(call);
    partners.push(position);
  }

  const ids = textArray(records.map((record) => record.id));
  const values = [operation, `${sweep}`, ids, `{${partners}}`, ...callParameters(records)];
  const reply = await callFunction(driver, place.statements.apply, values);
  if (reply === "locked") return reply;

  const answers = parseJson(reply);
  if (!Array.isArray(answers) || answers.length !== records.length)
    throw unexpectedReply(driver.name, answers);
  let position = 0;
  const nextReply = () => readAnswer(driver, operation, answers[position++]);
  return calls.map((call) => {
    const delivery = call.deliveryRecordId === undefined ? undefined : nextReply();
    const run = nextReply();
    const refused = delivery?.answer === "busy" || delivery?.answer === "finished";
    return refused ? { answer: delivery.answer, byDelivery: true } : run;
  });
}

const V1_ANSWERS: Record<Operation, Record<string, Answer>> = {
  claim: { c: "claimed", b: "busy", f: "finished" },
  renew: { c: "renewed", b: "refused", f: "refused" },
  finish: { c: "done" },
  release: { c: "done", b: "done", f: "done" },
};

/** Applies a batch with no pairs through the function of release 0.1, where that is all that a database has. */
export async function applyBatchV1(driver: Driver, place: Place, batch: Batch): Promise<BatchResult> {
  const { operation, calls, sweep } = batch;
  const values = [operation, `${sweep}`, textArray(calls.map((call) => call.id)), ...callParameters(calls)];
  const letters = await callFunction(driver, place.statements.applyV1, values);
  if (letters === "locked") return letters;

  return calls.map((_, position) => {
    const answer = V1_ANSWERS[operation][letters.charAt(position)];
    if (!answer || letters.length !== calls.length) throw unexpectedReply(driver.name, letters);
    return { answer };
  });
}
