// Calls are applied by reading their rows, asking `claims/rules.ts`, and writing back only if nothing has
// changed. The common cases take one round trip: a finish, a new run's claim, and a retry of finished work.
import { type Backend, type Call, deliveryCallOf, type Reply } from "../../claims/backend.js";
import { type ClaimRecord, EMPTY_RECORD } from "../../claims/record.js";
import { applyPairRule, applyRule } from "../../claims/rules.js";
import { batched } from "../shared/batch.js";
import { sweepPacer } from "../shared/sql.js";
import { oneAtATime, retrying } from "./contention.js";
import { checkText, commitId, firstVersion, type Row, type Rows, recordOf } from "./rows.js";
import type { NewRow, Table } from "./table.js";

// A larger burst is faster spread over several connections.
const MAX_CALLS = 64;

/** Splits a pair into a call for its run and a call for its delivery. */
const halvesOf = (call: Call): Call[] =>
  call.deliveryRecordId === undefined ? [call] : [call, deliveryCallOf(call, call.deliveryRecordId)];

function newRowsOf(call: Call, version: number): NewRow[] {
  const { id: runId, deliveryRecordId, redeliveryAttempt: attempt } = call;
  return halvesOf(call).map(({ id, owner, leaseMs, retainMs }) => {
    return { id, runId, deliveryRecordId, attempt, version, owner, leaseMs, retainMs };
  });
}

/** The reply to a call, and the rows that it changes. */
interface Decision {
  reply: Reply;
  changes: (Row & { id: string })[];
}

function decide(call: Call, rows: Rows): Decision {
  function change(id: string, before: ClaimRecord | undefined, after: ClaimRecord | undefined) {
    if (after === before) return [];
    const version = (rows.byId.get(id)?.version ?? firstVersion()) + 1;
    // An emptied row is left to the sweep, so that one statement can make every change.
    return [{ ...(after ?? EMPTY_RECORD), id, version }];
  }

  const { id, deliveryRecordId } = call;
  // Only a claim depends on what users' transactions have recorded.
  const run = call.operation === "claim" ? recordOf(rows, id) : rows.byId.get(id);
  if (deliveryRecordId === undefined) {
    const { reply, next } = applyRule(run, call, rows.now);
    return { reply, changes: change(id, run, next) };
  }
  const delivery = rows.byId.get(deliveryRecordId);
  const { reply, next } = applyPairRule({ delivery, run }, call, rows.now);
  return {
    reply,
    changes: [...change(id, run, next.run), ...change(deliveryRecordId, delivery, next.delivery)],
  };
}

/** Applies calls with distinct ids: either all finishes, or none. Rows that a claim inserts get `version`. */
async function applyAll(table: Table, calls: Call[], version: number): Promise<Reply[]> {
  if (calls[0]?.operation === "finish") {
    await table.finish(calls.flatMap(halvesOf));
    return calls.map(() => ({ answer: "done" }));
  }

  const rows = await table.read(
    calls.flatMap((call) => [commitId(call.id), ...halvesOf(call).map(({ id }) => id)]),
    calls.filter((call) => call.operation === "claim").flatMap((call) => newRowsOf(call, version)),
  );
  function inserted(id: string | undefined): Row | undefined {
    const row = id === undefined ? undefined : rows.byId.get(id);
    return row?.version === version ? row : undefined;
  }
  const decisions = calls.map((call): Decision => {
    // A delivery is inserted as finished only if its run has finished.
    if (inserted(call.deliveryRecordId)?.automaticFinished)
      return { reply: { answer: "finished" }, changes: [] };
    const decision = decide(call, rows);
    const holdsLease = inserted(call.id) && decision.reply.answer === "claimed";
    return holdsLease ? { reply: decision.reply, changes: [] } : decision;
  });

  const changes = decisions.flatMap((decision) => decision.changes);
  if (changes.length > 0) await table.swap(changes);
  return decisions.map((decision) => decision.reply);
}

/** The backend on a table. */
export function mysqlBackend(table: Table): Required<Backend> {
  const shouldSweep = sweepPacer();

  function send(calls: Call[]): Promise<Reply>[] {
    // The same for every try, so that a later one knows the rows that an earlier one inserted.
    const version = firstVersion();
    const replies = retrying(calls, (some) => applyAll(table, some, version));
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
