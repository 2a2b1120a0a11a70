import type { Backend, Call, Reply } from "../../claims/backend.js";
import { DOUBT_OWNER } from "../../claims/ids.js";
import { applyInOrder } from "../../claims/in-order.js";
import { CallbackError } from "../../support/errors.js";
import { batched } from "../shared/batch.js";
import { unexpectedReply } from "../shared/replies.js";
import type { Connection } from "./client.js";
import { hasErrorCode } from "./evaluate.js";
import { heldRuns } from "./held-runs.js";
import { keyspaceOn } from "./keyspace.js";
import { idsIn, replyTo } from "./results.js";
import { APPLY } from "./scripts.js";
import { sweeperOn } from "./sweeper.js";

// Small enough that in a burst Redis works on one batch while this process works on another.
const MAX_CALLS = 16;

/** How long a look at one server's eviction policy stands for. */
const CHECK_EVERY_MS = 100;

const NOT_A_RECORD = "A Redis key under the stores' prefix holds something other than a record.";

/** A call, in the order in which the script unpacks it. */
const argumentsOf = (call: Call) => [
  call.operation,
  call.owner,
  call.operation === "finish" ? call.retainMs : call.leaseMs,
  call.redeliveryAttempt,
  call.strictOnceOnly,
  call.deliveryRecordId !== undefined,
];

/** Whether a call would start work, and so may be refused by a server that is full or may evict. */
const startsWork = ({ operation, owner }: Call) => operation === "claim" && owner !== DOUBT_OWNER;

/** Redis as a backend. */
export function redisBackend(
  connection: Connection,
  { keyPrefix, allowEviction }: { keyPrefix: string; allowEviction: boolean },
): Required<Backend> {
  const keyspace = keyspaceOn(connection, keyPrefix);
  const sweeper = sweeperOn(keyspace);
  let checkedUntil = -Infinity;

  /** Whether every call reaches the same server, whoever makes it and whatever its key. */
  const isOneServer = () => connection.isDriver && !keyspace.isSpread;

  /** Runs the script on calls that all start work, or none of which does. */
  async function answersTo(calls: Call[]): Promise<unknown> {
    const ids: string[] = [];
    for (const { id, deliveryRecordId } of calls) {
      ids.push(id);
      if (deliveryRecordId !== undefined) ids.push(deliveryRecordId);
    }
    const request = { calls: calls.map(argumentsOf), startsWork: calls.some(startsWork) };
    if (!request.startsWork) return (await keyspace.write(APPLY, ids, request)).answers;

    const checkEviction = !allowEviction && (!isOneServer() || performance.now() >= checkedUntil);
    const sweeps = sweeper.takeTurn();
    const listDue = sweeps && !keyspace.isSpread;
    try {
      const { answers, due } = await keyspace.write(APPLY, ids, { ...request, checkEviction, listDue });
      if (checkEviction) checkedUntil = performance.now() + CHECK_EVERY_MS;
      if (sweeps) sweeper.start(listDue ? idsIn(due) : undefined);
      return answers;
    } catch (error) {
      // A full server takes no claim until expired records have made room.
      if (sweeps && hasErrorCode(error, "OOM")) sweeper.start();
      throw error;
    }
  }

  async function sendBatch(calls: Call[]): Promise<(Reply | Error)[]> {
    const answers = await answersTo(calls);
    if (!Array.isArray(answers) || answers.length !== calls.length)
      throw unexpectedReply(connection.name, answers);
    return calls.map((call, at) => {
      if (answers[at] === "not_a_record") return new CallbackError("store_unavailable", NOT_A_RECORD);
      return replyTo(call, answers[at]) ?? unexpectedReply(connection.name, answers[at]);
    });
  }

  async function sendAlone(call: Call): Promise<Reply> {
    const [reply] = await sendBatch([call]);
    if (reply === undefined || reply instanceof Error) throw reply;
    return reply;
  }

  const sendTogether = batched(sendBatch, {
    laneOf: (call) => (startsWork(call) ? "claims" : "others"),
    maxCalls: MAX_CALLS,
  });

  async function apply(call: Call): Promise<Reply> {
    if (!keyspace.isSpread) {
      try {
        return await (isOneServer() ? sendTogether(call) : sendAlone(call));
      } catch (error) {
        if (!hasErrorCode(error, "CROSSSLOT")) throw error;
      }
    }
    // Each key gets a script of its own, and the client pipelines them to their nodes.
    return applyInOrder(sendAlone, call);
  }

  return {
    get pairs() {
      return !keyspace.isSpread;
    },
    apply,
    read: keyspace.read,
    heldRuns: (limit) => heldRuns(keyspace, limit),
  };
}
