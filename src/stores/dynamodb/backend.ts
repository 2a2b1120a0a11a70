import type { Backend, Call, Reply } from "../../claims/backend.js";
import { EMPTY_RECORD, isFinished, unlessExpired } from "../../claims/record.js";
import { applyRule } from "../../claims/rules.js";
import { commitId, isRunId, withCommit } from "../shared/stored-record.js";
import { swapping } from "../shared/swapping.js";
import type { Send } from "./client.js";
import { heldRuns, recordsIn } from "./records.js";

/** The claim rules on a DynamoDB table, by compare-and-swap. */
export function dynamoBackend(send: Send, table: string): Required<Backend> {
  const records = recordsIn(send, table);
  const change = swapping(records);
  const applyToItem = (call: Call) => change(call.id, (stored, now) => applyRule(stored, call, now));
  const readCommit = (id: string) => (isRunId(id) ? records.read(commitId(id)) : undefined);

  /** Claims a run, unless a user's transaction has recorded it. */
  async function claim(call: Call): Promise<Reply> {
    const [{ reply, previous }, earlyCommit] = await Promise.all([applyToItem(call), readCommit(call.id)]);
    if (reply.answer === "finished") return reply;

    // An earlier holder may have committed and let go between those two requests. A new run has had none.
    const claimed = reply.answer === "claimed";
    const commit = unlessExpired(claimed && previous ? await readCommit(call.id) : earlyCommit, Date.now());
    if (commit === EMPTY_RECORD) return reply;

    const finished = isFinished(commit, call);
    if (claimed) {
      // The facts are copied because the next transaction overwrites the commit's retention.
      await change(call.id, (stored, now) => {
        const next = withCommit(stored, commit, now);
        return finished ? applyRule(next, { ...call, operation: "release" }, now) : { reply, next };
      });
    }
    return finished ? { answer: "finished" } : reply;
  }

  async function readWithCommit(id: string) {
    const [record, commit] = await Promise.all([records.read(id), readCommit(id)]);
    return withCommit(record, commit, Date.now());
  }

  return {
    // A transaction could take both claims at once, but doubles the price of each write.
    pairs: false,
    async apply(call) {
      if (call.operation === "claim" && isRunId(call.id)) return claim(call);
      return (await applyToItem(call)).reply;
    },
    async read(ids) {
      const found = await Promise.all(ids.map(readWithCommit));
      return { now: Date.now(), records: found };
    },
    heldRuns: (limit) => heldRuns(send, table, limit),
  };
}
