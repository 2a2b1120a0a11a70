import type { Backend, Call, Reply } from "../../claims/backend.js";
import { EMPTY_RECORD, isFinished, unlessExpired } from "../../claims/record.js";
import { batched } from "../shared/batch.js";
import { backOff } from "../shared/contention.js";
import { commitId, isRunId, withCommit } from "../shared/stored-record.js";
import { type Collection, type Found, type Sending, serverCodeOf, wasWritten } from "./collection.js";
import { heldRunsQuery, recordsQuery } from "./commands.js";

// A write that a majority has on disk survives a failover, and so does whatever a majority read shows.
const writeConcern = { w: "majority", j: true };
const MAJORITY_READ: Sending = { fields: { readConcern: { level: "majority" } } };

// A write waits for any open transaction that has changed its record, as an operator's might. A batch
// gives up soon, and its calls then go one by one, so that only that record's call waits.
const BRIEFLY: Sending = { fields: { writeConcern, maxTimeMS: 1000 } };
const PATIENTLY: Sending = { fields: { writeConcern, maxTimeMS: 30_000 } };

// A larger burst is faster spread over several connections.
const MAX_CALLS = 64;

const TIME_LIMIT_EXCEEDED = 50;
const WRITE_CONFLICT = 112;
const DUPLICATE_KEY = 11000;

const isTimeOut = (error: unknown) => serverCodeOf(error) === TIME_LIMIT_EXCEEDED;
const isConflict = (error: unknown) =>
  serverCodeOf(error) === WRITE_CONFLICT || serverCodeOf(error) === DUPLICATE_KEY;

const commitIdsOf = (ids: string[]) => ids.filter(isRunId).map(commitId);
const idsOf = (calls: Call[]) => calls.map(({ id }) => id);

/** Whether the record with this id shows that the call's run has finished. */
const showsFinished = ({ records, now }: Found, id: string, call: Call) =>
  isFinished(unlessExpired(records.get(id), now), call);

const NOTHING: Found = { now: 0, records: new Map(), operationTime: undefined };

/** The claim rules on a MongoDB collection. */
export function mongoBackend(collection: Collection, createIndexes: boolean): Required<Backend> {
  // A flag and not a shared promise, so that a failure is tried again and no request waits on another's I/O.
  let needsIndexes = createIndexes;

  const find = async (ids: string[], sending = MAJORITY_READ) =>
    ids.length ? collection.query(recordsQuery(ids), sending) : NOTHING;

  /**
   * An update says only which records it created. Those claims have won, unless the run has a commit. A
   * released record is kept a while, so a new one has had no holder who could commit during this read.
   * The answers to other claims are read afterwards.
   */
  async function claimAll(calls: Call[], sending: Sending): Promise<Reply[]> {
    const [{ created }, commits] = await Promise.all([
      collection.update(calls, sending),
      collection.existing(commitIdsOf(idsOf(calls)), MAJORITY_READ),
    ]);
    const isNew = ({ id }: Call) => created.has(id) && !commits.has(commitId(id));
    const otherIds = idsOf(calls.filter((call) => !isNew(call)));
    const found = await find([...otherIds, ...commitIdsOf(otherIds)]);

    const needless: Call[] = [];
    const replies = calls.map((call): Reply => {
      if (isNew(call)) return { answer: "claimed" };
      if (showsFinished(found, call.id, call)) return { answer: "finished" };
      const { owner } = found.records.get(call.id) ?? EMPTY_RECORD;
      if (showsFinished(found, commitId(call.id), call)) {
        if (owner === call.owner) needless.push({ ...call, operation: "release" });
        return { answer: "finished" };
      }
      return owner === call.owner ? { answer: "claimed" } : { answer: "busy", heldBy: owner };
    });
    if (needless.length) await collection.update(needless, sending);
    return replies;
  }

  async function renewAll(calls: Call[], sending: Sending): Promise<Reply[]> {
    const { matched } = await collection.update(calls, sending);
    if (matched === calls.length) return calls.map(() => ({ answer: "renewed" }));
    const { records } = await find(idsOf(calls));
    return calls.map(({ id, owner }) => ({
      answer: records.get(id)?.owner === owner ? "renewed" : "refused",
    }));
  }

  /** Applies calls of one operation. */
  async function applyAll(calls: Call[], sending: Sending): Promise<Reply[]> {
    if (needsIndexes) {
      await collection.createIndexes();
      needsIndexes = false;
    }
    const operation = calls[0]?.operation;
    if (operation === "claim") return claimAll(calls, sending);
    if (operation === "renew") return renewAll(calls, sending);
    await collection.update(calls, sending);
    return calls.map(() => ({ answer: "done" }));
  }

  async function applyBatch(calls: Call[]): Promise<Reply[]> {
    try {
      return await applyAll(calls, BRIEFLY);
    } catch (error) {
      // Replication is slow. Sending the calls one by one would only add to the load.
      if (isTimeOut(error) && wasWritten(error)) return applyAll(calls, PATIENTLY);
      throw error;
    }
  }

  const applyInBatch = batched(applyBatch, {
    laneOf: (call) => call.operation,
    maxCalls: MAX_CALLS,
  });

  async function applyAlone(call: Call): Promise<Reply> {
    for (let tries = 1; ; tries++) {
      try {
        const [reply] = await applyAll([call], PATIENTLY);
        return reply as Reply;
      } catch (error) {
        if (!isConflict(error)) throw error;
        await backOff(tries, error);
      }
    }
  }

  return {
    // Two documents change atomically only in a transaction, which takes more round trips than it saves.
    pairs: false,

    async apply(call) {
      if (!collection.canBatch) return applyAlone(call);
      try {
        return await applyInBatch(call);
      } catch (error) {
        if (isConflict(error) || isTimeOut(error)) return applyAlone(call);
        throw error;
      }
    },

    async read(ids) {
      const wanted = [...ids, ...commitIdsOf(ids)];
      // A transaction with a weak write concern returns before a majority has it. So see how far the
      // primary has got, then wait for a majority to get as far.
      const latest = await find(wanted, { fields: { readConcern: { level: "local" } } });
      const readConcern = { level: "majority", afterClusterTime: latest.operationTime };
      const { now, records } = latest.operationTime
        ? await find(wanted, { fields: { readConcern } })
        : latest;
      return { now, records: ids.map((id) => withCommit(records.get(id), records.get(commitId(id)), now)) };
    },

    async heldRuns(limit) {
      const { records } = await collection.query(heldRunsQuery(limit), MAJORITY_READ);
      return Array.from(records, ([id, { owner = "", leaseUntil }]) => ({ id, owner, leaseUntil }));
    },
  };
}
