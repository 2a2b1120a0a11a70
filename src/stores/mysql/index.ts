import { ignore } from "../../support/time.js";
import { hasMethods } from "../../support/values.js";
import type { SqlStoreOptions } from "../shared/sql.js";
import { type ListableCallbackStores, storesOn } from "../shared/stores.js";
import { type CallbackRunReference, commitCall, notInTransaction } from "../shared/transaction.js";
import { mysqlBackend } from "./backend.js";
import { type MysqlClient, sessionOn, storeSessionOn } from "./client.js";
import { type MysqlSchemaOptions, mysqlStatements } from "./sql.js";
import { tableOn } from "./table.js";
import { recordRun } from "./transaction.js";

export type { MysqlClient } from "./client.js";
export { type MysqlSchemaOptions, mysqlCallbackSchema } from "./sql.js";

/** Options of `createMysqlCallbackStores`. */
export interface MysqlCallbackStoresOptions extends SqlStoreOptions, MysqlSchemaOptions {
  /** A pool of `mysql2/promise`, which handlers may share, or an ORM's root object from `greatwait-receiver/orm`. */
  client: MysqlClient;
}

/** The two stores, and the way to record a run together with its effects. */
export interface MysqlCallbackStores extends ListableCallbackStores {
  /**
   * Records the run in the user's open transaction. Rejects with `run_already_finished` if it is recorded
   * already: let that roll the transaction back.
   */
  finishInTransaction(transaction: MysqlClient, run: CallbackRunReference): Promise<void>;
}

/**
 * Stores in MySQL 8.4 or MariaDB 10.11 and newer, for any number of machines.
 *
 * @example
 * const stores = createMysqlCallbackStores({ client: mysql.createPool(process.env.DATABASE_URL) });
 */
export function createMysqlCallbackStores(options: MysqlCallbackStoresOptions): MysqlCallbackStores {
  const session = storeSessionOn(options?.client);
  const sql = mysqlStatements(options);
  const table = tableOn(session, sql, options);
  const backend = mysqlBackend(table);

  async function finish(transaction: MysqlClient, run: CallbackRunReference): Promise<void> {
    const call = commitCall(run, backend);
    const inTransaction = sessionOn(transaction, "transaction");
    if (hasMethods(transaction, "getConnection")) throw notInTransaction();
    await recordRun({ session, table, sql }, inTransaction, call);
  }

  return {
    ...storesOn(backend),
    finishInTransaction(transaction, run) {
      const finished = finish(transaction, run);
      // A forgotten await must not end the process. The run fails anyway, if it has no committed record.
      finished.catch(ignore);
      return finished;
    },
  };
}
