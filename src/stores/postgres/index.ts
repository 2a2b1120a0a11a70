import type { CallbackStores } from "../../claims/stores.js";
import { batched } from "../shared/batch.js";
import { type Answer, answersFrom, type Call, durationOf, storesOn } from "../shared/calls.js";
import { creatingTables, type SqlStoreOptions, sweepPacer } from "../shared/sql.js";
import {
  type CallbackRunReference,
  commitCall,
  notInTransaction,
  runAlreadyFinished,
} from "../shared/transaction.js";
import { joinedTransaction, type PostgresClient, queryOf, storeQueryOf } from "./client.js";
import { JOINED_TRANSACTION, postgresStatements } from "./sql.js";

export type { PostgresClient } from "./client.js";
export { postgresCallbackSchema } from "./sql.js";

/** Options of `createPostgresCallbackStores`. */
export interface PostgresCallbackStoresOptions extends SqlStoreOptions {
  /** Best a small pool of the stores' own, so that busy handlers cannot starve them. */
  client: PostgresClient;
}

/** The two stores, and the way to record a run together with its effects. */
export interface PostgresCallbackStores extends CallbackStores {
  /**
   * Records the run in the user's open transaction. Rejects with `run_already_finished` if it is recorded
   * already: let that roll the transaction back.
   */
  finishInTransaction(transaction: PostgresClient, run: CallbackRunReference): Promise<void>;
}

// A larger burst is faster spread over several connections.
const MAX_CALLS = 64;

const UNDEFINED_TABLE = "42P01";
const UNDEFINED_FUNCTION = "42883";
const NO_ACTIVE_TRANSACTION = "25P01";

/** Text as an element of an array parameter. */
const quoted = (text: string) => `"${text.replace(/["\\]/g, "\\$&")}"`;

const sqlState = (error: unknown): unknown => Object(error).code;

/**
 * Stores in PostgreSQL 13 or newer, for any number of machines. Works through PgBouncer in transaction mode.
 *
 * @example
 * const stores = createPostgresCallbackStores({ client: new pg.Pool({ max: 4 }) });
 */
export function createPostgresCallbackStores(options: PostgresCallbackStoresOptions): PostgresCallbackStores {
  const client = options?.client;
  const query = storeQueryOf(client);
  const statements = postgresStatements(options);
  const shouldSweep = sweepPacer();
  const withTables = creatingTables(
    options,
    (error) => sqlState(error) === UNDEFINED_FUNCTION || sqlState(error) === UNDEFINED_TABLE,
    () => query(statements.schema),
  );

  async function send(calls: Call[]) {
    const values = [
      (calls[0] as Call).operation,
      `${shouldSweep(calls)}`,
      `{${calls.map((call) => quoted(call.id))}}`,
      `{${calls.map((call) => quoted(call.owner))}}`,
      `{${calls.map(durationOf)}}`,
      `{${calls.map((call) => call.redeliveryAttempt)}}`,
      `{${calls.map((call) => call.strictOnceOnly)}}`,
    ];
    const [row] = await withTables(() => query(statements.apply, values));
    // By position, since a client may rename columns.
    const [letters] = Object.values(row as object);
    if (letters === JOINED_TRANSACTION) throw joinedTransaction();
    return answersFrom(letters);
  }

  return {
    // One operation to a statement, so that each takes its row locks in a single ordered pass.
    ...storesOn(batched<Answer>(send, { laneOf: (call) => call.operation, maxCalls: MAX_CALLS })),
    async finishInTransaction(transaction, run) {
      const inTransaction = queryOf(transaction, "transaction");
      const { id, retainMs, redeliveryAttempt, strictOnceOnly } = commitCall(run);
      await inTransaction(statements.requireTransaction).catch((error) => {
        throw sqlState(error) === NO_ACTIVE_TRANSACTION ? notInTransaction() : error;
      });
      if (transaction === client) throw joinedTransaction();
      const rows = await inTransaction(
        statements.commit,
        [id, retainMs, redeliveryAttempt, strictOnceOnly].map(String),
      );
      if (rows.length === 0) throw runAlreadyFinished();
    },
  };
}
