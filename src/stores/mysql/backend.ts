// Calls are applied by reading their rows, asking `claims/rules.ts`, and writing back only if nothing has
// changed. Two common cases skip a round trip: a finish, and a claim that nothing is known of.
import { type Backend, type Call, deliveryCallOf, type Reply } from "../../claims/backend.js";
import { type ClaimRecord, EMPTY_RECORD } from "../../claims/record.js";
import { applyPairRule, applyRule } from "../../claims/rules.js";
import { batched } from "../shared/batch.js";
import { sweepPacer } from "../shared/sql.js";
import { oneAtATime, retrying } from "./contention.js";
import { checkText, commitId, firstVersion, type Row, type Rows, recordOf } from "./rows.js";
import type { NewLease, Table } from "./table.js";

// A larger burst is faster spread over several connections.
const MAX_CALLS = 64;

/** A call as one for each of its records. */
const halvesOf = (call: Call): Call[] =>
  call.deliveryId === undefined ? [call] : [call, deliveryCallOf(call, call.deliveryId)];

const newLeasesOf = (call: Call, version: number): NewLease[] =>
  halvesOf(call).map(({ id, owner, leaseMs }) => {
    return { id, runId: call.id, deliveryId: call.deliveryId, version, owner, leaseMs };
  });

/** The reply to a call, and the rows that it changes. */
function decide(call: Call, rows: Rows): { reply: Reply; changes: (Row & { id: string })[] } {
  function change(id: string, before: ClaimRecord | undefined, after: ClaimRecord | undefined) {
    if (after === before) return [];
    const version = (rows.byId.get(id)?.version ?? firstVersion()) + 1;
    // An emptied row is left to the sweep, so that one statement can make every change.
    return [{ ...(after ?? EMPTY_RECORD), id, version }];
  }

  const { id, deliveryId } = call;
  // Only a claim depends on what users' transactions have recorded.
  const run = call.operation === "claim" ? recordOf(rows, id) : rows.byId.get(id);
  if (deliveryId === undefined) {
    const { reply, next } = applyRule(run, call, rows.now);
    return { reply, changes: change(id, run, next) };
  }
  const delivery = rows.byId.get(deliveryId);
  const { reply, next } = applyPairRule({ delivery, run }, call, deliveryId, rows.now);
  return { reply, changes: [...change(id, run, next.run), ...change(deliveryId, delivery, next.delivery)] };
}

/** Applies calls with distinct ids: either all finishes, or none. */
async function applyAll(table: Table, calls: Call[]): Promise<Reply[]> {
  if (calls[0]?.operation === "finish") {
    await table.finish(calls.flatMap(halvesOf));
    return calls.map(() => ({ answer: "done" }));
  }

  const version = firstVersion();
  const rows = await table.read(
    calls.flatMap((call) => [commitId(call.id), ...halvesOf(call).map(({ id }) => id)]),
    calls.filter((call) => call.operation === "claim").flatMap((call) => newLeasesOf(call, version)),
  );
  const decisions = calls.map((call) => {
    const decision = decide(call, rows);
    // A row of this version was made by the read above, and already holds the lease.
    const isTaken = rows.byId.get(call.id)?.version === version && decision.reply.answer === "claimed";
    return isTaken ? { reply: decision.reply, changes: [] } : decision;
  });

  const changes = decisions.flatMap((decision) => decision.changes);
  if (changes.length > 0) await table.swap(changes);
  return decisions.map((decision) => decision.reply);
}

/** The backend on a table. */
export function mysqlBackend(table: Table): Required<Backend> {
  const shouldSweep = sweepPacer();

  function send(calls: Call[]): Promise<Reply>[] {
    const replies = retrying(calls, (some) => applyAll(table, some));
    if (!shouldSweep(calls)) return replies;
    // Beside the calls and not after them, since a host may freeze the process once it has answered.
    const swept = table.sweep();
    return replies.map(async (reply) => (await Promise.all([reply, swept]))[0]);
  }

  const laneOf = (call: Call) => (call.operation === "finish" ? "finishes" : "others");
  // An ORM or a wrapper may choose its database by the caller's context, so there each call goes alone.
  const apply = table.hasOwnConnections
    ? batched(async (calls) => send(calls), { laneOf, maxCalls: MAX_CALLS })
    : oneAtATime((call) => send([call])[0] as Promise<Reply>);

  return {
    pairs: true,
    async apply(call) {
      for (const { id } of halvesOf(call)) checkText(commitId(id), "A claim's id");
      checkText(call.owner, "A claim's owner");
      return await apply(call);
    },
    async read(ids) {
      const rows = await table.read(ids.flatMap((id) => [id, commitId(id)]));
      return { now: rows.now, records: ids.map((id) => recordOf(rows, id)) };
    },
    heldRuns: table.heldRuns,
  };
}
