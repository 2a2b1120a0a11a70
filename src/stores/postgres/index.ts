import { checkBoolean } from "../../support/options.js";
import { finisherOn } from "../shared/finisher.js";
import { followingDriver } from "../shared/orm-client.js";
import type { SqlStoreOptions } from "../shared/sql.js";
import { type ListableCallbackStores, storesOn } from "../shared/stores.js";
import type { CallbackRunReference } from "../shared/transaction.js";
import { postgresBackend } from "./backend.js";
import type { PostgresClient } from "./client.js";
import { type Connection, connectionOf } from "./connection.js";
import { namesOf, type PostgresSchemaOptions } from "./names.js";
import { tablesOn } from "./tables.js";
import { recordRun } from "./transaction.js";

export type { PostgresClient } from "./client.js";
export type { PostgresSchemaOptions } from "./names.js";
export { postgresCallbackSchema } from "./schema.js";

/** Options of `createPostgresCallbackStores`. */
export interface PostgresCallbackStoresOptions extends SqlStoreOptions, PostgresSchemaOptions {
  /** Your client. A pg or postgres.js pool can be the one that handlers use. */
  client: PostgresClient;
}

/** The two stores, and the way to record a run together with its effects. */
export interface PostgresCallbackStores extends ListableCallbackStores {
  /**
   * Records the run in the user's open transaction. If it is recorded already, rejects with
   * `run_already_finished`, and the transaction can then only roll back.
   */
  finishInTransaction(transaction: PostgresClient, run: CallbackRunReference): Promise<void>;
}

/**
 * Stores in PostgreSQL 13 or newer, for any number of machines. Works through PgBouncer in transaction mode.
 *
 * @example
 * const stores = createPostgresCallbackStores({ client: new pg.Pool() });
 */
export function createPostgresCallbackStores(options: PostgresCallbackStoresOptions): PostgresCallbackStores {
  const current = followingDriver(options?.client, () => connectionOf(options?.client));
  const connection: Connection = { ...current(), query: (text, values) => current().query(text, values) };
  const { client, createTables = true } = options;
  checkBoolean(createTables, "createTables");
  const names = namesOf(options);
  const tables = tablesOn(connection, names, createTables);
  const backend = postgresBackend(connection, tables);

  const finishInTransaction = finisherOn(backend, (transaction: PostgresClient, call) =>
    recordRun({ client, names, tables }, transaction, call),
  );
  return { ...storesOn(backend), finishInTransaction };
}
