// Records a run in a user's transaction.
import type { Call } from "../../claims/backend.js";
import { isFinished, unlessExpired } from "../../claims/record.js";
import { ignore } from "../../support/time.js";
import { hasMethods, isObject } from "../../support/values.js";
import { commitId, withCommit } from "../shared/stored-record.js";
import { notInTransaction, runAlreadyFinished } from "../shared/transaction.js";
import type { Collection } from "./collection.js";
import { recordsQuery } from "./commands.js";

/** A `ClientSession` of the official driver, which Mongoose uses too. */
export interface MongoSession {
  inTransaction(): boolean;
  commitTransaction(...options: never[]): Promise<unknown>;
  abortTransaction(...options: never[]): Promise<unknown>;
}

/** Writes the run's commit record. Of two transactions that both try, MongoDB fails the second. */
async function writeCommit(collection: Collection, session: MongoSession, call: Call): Promise<void> {
  // The server refuses this field outside a transaction, whatever the driver believes.
  const sending = { session, fields: { autocommit: false } };
  const id = commitId(call.id);
  const { now, records } = await collection.query(recordsQuery([call.id, id]), sending);
  const record = withCommit(records.get(call.id), records.get(id), now);
  if (isFinished(unlessExpired(record, now), call)) throw runAlreadyFinished();
  await collection.update([{ ...call, id }], sending);
}

/** `withTransaction` asks whatever a commit throws for its labels, to decide whether to try again. */
function asCommitError(error: unknown): unknown {
  if (!isObject(error) || hasMethods(error, "hasErrorLabel")) return error;
  return Object.assign(error, { hasErrorLabel: () => false });
}

/**
 * Makes the transaction end only after `recording` has, and commit only if that succeeded. The driver does
 * not queue a session's commands. So after a forgotten `await` or a swallowed error, the work could commit
 * without its record, or the record could land in the session's next transaction.
 */
function holdEndOfTransaction(session: MongoSession, recording: Promise<void>): void {
  const { commitTransaction, abortTransaction } = session;
  const settled = recording.catch(ignore);

  async function letGo(): Promise<void> {
    Object.assign(session, { commitTransaction, abortTransaction });
    await settled;
  }
  session.abortTransaction = async (...options) => {
    await letGo();
    return session.abortTransaction(...options);
  };
  session.commitTransaction = async (...options) => {
    await letGo();
    try {
      await recording;
    } catch (error) {
      await session.abortTransaction();
      throw asCommitError(error);
    }
    return session.commitTransaction(...options);
  };
}

/** Records a run in the session's open transaction. */
export function recordInTransaction(
  collection: Collection,
  session: MongoSession,
  call: Call,
): Promise<void> {
  const isSession = hasMethods(session, "inTransaction", "commitTransaction", "abortTransaction");
  if (!isSession || session.inTransaction() !== true) return Promise.reject(notInTransaction());
  const recording = writeCommit(collection, session, call);
  holdEndOfTransaction(session, recording);
  return recording;
}
