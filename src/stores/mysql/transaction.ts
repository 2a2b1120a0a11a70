// Records a run in a user's transaction, in three steps, because no MySQL write can test that it is inside one:
// sign the run's commit row, which records nothing; check that a transaction was open for that; fill the row in.
import type { Call } from "../../claims/backend.js";
import { isFinished, unlessExpired, withFactsOf } from "../../claims/record.js";
import { factsOfFinish } from "../../claims/rules.js";
import { ignore } from "../../support/time.js";
import { notInTransaction, runAlreadyFinished } from "../shared/transaction.js";
import { isInTransaction, type Session } from "./client.js";
import { isMissingSavepoint } from "./errors.js";
import { base64, checkText, commitId, parseRows, type Rows, recordOf } from "./rows.js";
import type { MysqlStatements } from "./sql.js";
import { readStatement, type Table } from "./table.js";

/** What recording a run needs to know of the stores. */
export interface StoresInUse {
  session: Session;
  table: Table;
  sql: MysqlStatements;
}

/**
 * Gives what `send` gives, or throws if no transaction was open for it: a savepoint lasts only as long as its
 * transaction. All is sent at once, so that it is ahead of the COMMIT even if the caller forgets to await.
 */
async function withinSavepoint(transaction: Session, send: () => Promise<Rows>): Promise<Rows> {
  try {
    const [, rows] = await Promise.all([
      transaction.run({ text: "SAVEPOINT greatwait_finish", values: [] }),
      send(),
      transaction.run({ text: "RELEASE SAVEPOINT greatwait_finish", values: [] }),
    ]);
    return rows;
  } catch (error) {
    throw isMissingSavepoint(error) ? notInTransaction() : error;
  }
}

/** Locks and signs the run's commit row, then reads the run. */
async function signAndRead(
  { table, sql }: StoresInUse,
  transaction: Session,
  runId: string,
  signature: string,
): Promise<Rows> {
  const ids = [runId, commitId(runId)];
  const signed = transaction.run({ text: sql.sign, values: [base64(commitId(runId)), signature, signature] });
  if (table.hasOwnConnections) {
    await signed;
    // From outside, a read is fresh and locks nothing, at any isolation level.
    return table.read(ids);
  }
  // On the handlers' own pool, transactions that each wait for a second connection could wait for ever.
  const [, reply] = await Promise.all([signed, transaction.run(readStatement(sql, ids))]);
  return parseRows(transaction.name, ids, reply);
}

/** Records the run of `call` in `transaction`, or throws. The lease's row is never written. */
export async function recordRun(stores: StoresInUse, transaction: Session, call: Call): Promise<void> {
  const id = commitId(call.id);
  checkText(id, "A claim's id");
  const signature = crypto.randomUUID();
  const sign = () => signAndRead(stores, transaction, call.id, signature);

  /** For Prisma, which prepares every statement. MySQL cannot prepare a SAVEPOINT. */
  async function signThenCheck(): Promise<Rows> {
    const rows = await sign();
    // A signature that another connection can see has been committed.
    const isOpen = stores.table.hasOwnConnections
      ? rows.byId.get(id)?.owner !== signature
      : await isInTransaction(transaction);
    if (!isOpen) throw notInTransaction();
    return rows;
  }

  const rows = await (transaction.name === "Prisma" ? signThenCheck() : withinSavepoint(transaction, sign));
  if (isFinished(unlessExpired(recordOf(rows, call.id), rows.now), call)) throw runAlreadyFinished();

  const next = withFactsOf(unlessExpired(rows.byId.get(id), rows.now), factsOfFinish(call, rows.now));
  const facts = [Number(next.automaticFinished), next.redeliveryFinished, next.retainUntil].map(String);
  const fillIn = { text: stores.sql.fillIn, values: [...facts, base64(id), signature] };
  try {
    await transaction.run(fillIn);
  } catch (error) {
    // After a forgotten await, an ORM refuses this because its transaction has ended. Filling in from outside
    // is safe: the signature is still there only if that transaction committed.
    stores.session.run(fillIn).catch(ignore);
    throw error;
  }
}
