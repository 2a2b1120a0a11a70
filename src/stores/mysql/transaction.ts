// Records a run in a user's transaction, in three steps, because no MySQL write can test that it is inside one:
// sign the run's commit row, which records nothing; check that a transaction was open for that; fill the row in.
import type { Call } from "../../claims/backend.js";
import { isFinished, unlessExpired, withFactsOf } from "../../claims/record.js";
import { factsOfFinish } from "../../claims/rules.js";
import { exitsOfConnection, guardCommit, isMysql2Connection } from "../shared/commit-guard.js";
import { isOrmClient } from "../shared/orm-client.js";
import { notInTransaction, runAlreadyFinished } from "../shared/transaction.js";
import { isInTransaction, type MysqlClient, type Session, sessionOn } from "./client.js";
import { isMissingSavepoint } from "./errors.js";
import { base64, checkText, commitId, parseRows, type Rows, recordOf } from "./rows.js";
import type { MysqlStatements } from "./sql.js";
import { readStatement, type Table } from "./table.js";

/** What recording a run needs to know of the stores. */
export interface StoresInUse {
  table: Table;
  sql: MysqlStatements;
}

/** Gives what `send` gives, or throws if no transaction was open for it: a savepoint ends with its transaction. */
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

/** Writes the run's commit row, or throws. The lease's row is never written. */
async function writeCommit(stores: StoresInUse, transaction: Session, call: Call): Promise<void> {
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
  await transaction.run({ text: stores.sql.fillIn, values: [...facts, base64(id), signature] });
}

/** Records the run of `call` in a transaction, which can then commit only with that record. */
export function recordRun(stores: StoresInUse, transaction: MysqlClient, call: Call): Promise<void> {
  const write = (client: MysqlClient) => writeCommit(stores, sessionOn(client, "transaction"), call);
  if (isOrmClient(transaction) && transaction.beforeCommit) return transaction.beforeCommit(write);
  // Refuses by name what is no MySQL client at all.
  sessionOn(transaction, "transaction");
  // A pool or a root object has no transaction, and a wrapper hides the commit that has to be guarded.
  if (!isMysql2Connection(transaction)) throw notInTransaction();
  return guardCommit(exitsOfConnection(transaction), write(transaction));
}
