// Records a run in a user's transaction. No MySQL statement can ask whether it is inside one, so the run's
// commit row is first reserved, which records nothing, and filled in only once that is known to be uncommitted.
import type { Call } from "../../claims/backend.js";
import { isFinished, unlessExpired, withFactsOf } from "../../claims/record.js";
import { factsOfFinish } from "../../claims/rules.js";
import { notInTransaction, runAlreadyFinished } from "../shared/transaction.js";
import type { Session } from "./client.js";
import { isMissingSavepoint } from "./errors.js";
import { base64, checkText, commitId, parseRows, type Rows, recordOf } from "./rows.js";
import type { MysqlStatements } from "./sql.js";
import { readStatement, type Table } from "./table.js";

/** Records the run of `call` in `transaction`, or throws. The lease's row is never locked or written. */
export async function recordRun(
  transaction: Session,
  call: Call,
  table: Table,
  sql: MysqlStatements,
): Promise<void> {
  const id = commitId(call.id);
  checkText(id, "A claim's id");
  const ids = [call.id, id];
  const signature = crypto.randomUUID();
  const run = (text: string, ...values: string[]) => transaction.run({ text, values });
  const reserve = () => run(sql.reserve, base64(id), signature, signature);

  /** A signature that another connection can see was committed at once. */
  async function reserveAndReadFromOutside(): Promise<Rows> {
    await reserve();
    const rows = await table.read(ids);
    if (rows.byId.get(id)?.owner === signature) throw notInTransaction();
    return rows;
  }

  /** A savepoint lasts only as long as its transaction. Waiting for a second connection could deadlock a pool. */
  async function reserveAndReadInside(): Promise<Rows> {
    await run("SAVEPOINT greatwait_finish");
    await reserve();
    const reply = await transaction.run(readStatement(sql, ids));
    await run("RELEASE SAVEPOINT greatwait_finish").catch((error) => {
      throw isMissingSavepoint(error) ? notInTransaction() : error;
    });
    return parseRows(transaction.name, ids, reply);
  }

  const rows = await (table.hasOwnConnections ? reserveAndReadFromOutside() : reserveAndReadInside());
  if (isFinished(unlessExpired(recordOf(rows, call.id), rows.now), call)) throw runAlreadyFinished();

  const earlier = unlessExpired(rows.byId.get(id), rows.now);
  const next = withFactsOf(earlier, factsOfFinish(call, rows.now));
  const facts = [Number(next.automaticFinished), next.redeliveryFinished, next.retainUntil].map(String);
  await run(sql.record, ...facts, base64(id), signature);
}
