import { finisherOn } from "../shared/finisher.js";
import type { SqlStoreOptions } from "../shared/sql.js";
import { type ListableCallbackStores, storesOn } from "../shared/stores.js";
import type { CallbackRunReference } from "../shared/transaction.js";
import { mysqlBackend } from "./backend.js";
import { type MysqlClient, storeSessionOn } from "./client.js";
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
   * Records the run in the user's open transaction, which can then commit only with that record. Rejects
   * with `run_already_finished` if the run is recorded already.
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

  const finishInTransaction = finisherOn(backend, (transaction: MysqlClient, call) =>
    recordRun({ table, sql }, transaction, call),
  );
  return { ...storesOn(backend), finishInTransaction };
}
