import { type Backend, type Call, type Reply, startsWork } from "../../claims/backend.js";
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

/** All that the script needs of a call but its ids and owner, in the script's order. A batch has it in common. */
function termsOf(call: Call): string {
  const { operation, redeliveryAttempt, strictOnceOnly } = call;
  const ms = operation === "finish" ? call.retainMs : call.leaseMs;
  const isPair = call.deliveryRecordId !== undefined;
  return `${operation} ${ms} ${redeliveryAttempt} ${strictOnceOnly} ${isPair} ${startsWork(call)}`;
}

/** Redis as a backend. */
export function redisBackend(
  connection: Connection,
  { keyPrefix, allowEviction }: { keyPrefix: string; allowEviction: boolean },
): Required<Backend> {
  const keyspace = keyspaceOn(connection, keyPrefix);
  const sweeper = sweeperOn(keyspace);
  let checkedUntil = -Infinity;
  let underWay = 0;

  /** Whether every call reaches the same server, whoever makes it and whatever its key. */
  const isOneServer = () => connection.isDriver && !keyspace.isSpread;

  /** Runs the script on calls that have the same terms. */
  async function resultFor(calls: Call[]): Promise<Record<string, unknown>> {
    const first = calls[0] as Call;
    const isNewWork = startsWork(first);
    const checkEviction =
      isNewWork && !allowEviction && (!isOneServer() || performance.now() >= checkedUntil);
    const sweeps = isNewWork && sweeper.takeTurn();
    const listDue = sweeps && !keyspace.isSpread;

    const ids: string[] = [];
    const args = [...termsOf(first).split(" "), `${checkEviction}`, `${listDue}`];
    for (const { id, deliveryRecordId, owner } of calls) {
      ids.push(id);
      if (deliveryRecordId !== undefined) ids.push(deliveryRecordId);
      args.push(owner);
    }
    try {
      const result = await keyspace.write(APPLY, ids, args);
      if (checkEviction) checkedUntil = performance.now() + CHECK_EVERY_MS;
      if (sweeps) sweeper.start(listDue ? idsIn(result.due) : undefined);
      return result;
    } catch (error) {
      // A full server takes no claim until expired records have made room.
      if (sweeps && hasErrorCode(error, "OOM")) sweeper.start();
      throw error;
    }
  }

  async function sendBatch(calls: Call[]): Promise<(Reply | Error)[]> {
    const { all, answers = calls.map(() => all) } = await resultFor(calls);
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

  const sendTogether = batched(sendBatch, { laneOf: termsOf, maxCalls: MAX_CALLS });

  async function apply(call: Call): Promise<Reply> {
    if (!keyspace.isSpread) {
      // With nothing else under way, waiting for company would only cost a turn of the event loop.
      const send = underWay++ > 0 && isOneServer() ? sendTogether : sendAlone;
      try {
        return await send(call);
      } catch (error) {
        if (!hasErrorCode(error, "CROSSSLOT")) throw error;
      } finally {
        underWay--;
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
