import type { Backend, Call, Reply } from "../../claims/backend.js";
import { creatingTables, type SqlStoreOptions, sweepPacer } from "../shared/sql.js";
import { emptyUntilCreated, snapshotOf } from "../shared/sqlite-rows.js";
import { isMissingTable, sqliteStatements } from "../shared/sqlite-sql.js";
import { type ListableCallbackStores, storesOn } from "../shared/stores.js";
import {
  type CallbackRunReference,
  commitCall,
  notInTransaction,
  runAlreadyFinished,
} from "../shared/transaction.js";
import { connectionTo, type SqliteDatabase } from "./database.js";
import { doomTransaction } from "./doom.js";
import { tableOn } from "./table.js";
import { turnsOn } from "./turns.js";

export { sqliteCallbackSchema } from "../shared/sqlite-sql.js";
export type { SqliteDatabase };

/** Options of `createSqliteCallbackStores`. */
export interface SqliteCallbackStoresOptions extends SqlStoreOptions {
  database: SqliteDatabase;
}

/** The two stores, and the way to record a run together with its effects. */
export interface SqliteCallbackStores extends ListableCallbackStores {
  /**
   * Records the run in the transaction that is open on `transaction`, a connection to the same file.
   * Throws `run_already_finished` if it is recorded already, and the transaction can then only roll back.
   */
  finishInTransaction(transaction: SqliteDatabase, run: CallbackRunReference): void;
}

/**
 * Stores in a SQLite file, which any number of processes on one machine can share.
 *
 * @example
 * const stores = createSqliteCallbackStores({ database: new DatabaseSync("app.db") });
 */
export function createSqliteCallbackStores(options: SqliteCallbackStoresOptions): SqliteCallbackStores {
  const connection = connectionTo(options?.database, "database");
  const statements = sqliteStatements(options);
  const table = tableOn(connection, statements);
  const turns = turnsOn(connection);
  const shouldSweep = sweepPacer();
  const withTables = creatingTables(options, isMissingTable, () =>
    turns.write(() => connection.exec(statements.schema.join(";"))),
  );

  function apply(call: Call): Promise<Reply> {
    const sweep = shouldSweep([call]);
    return withTables(() =>
      turns.write(() => {
        if (sweep) connection.exec(statements.upkeep.join(";"));
        return table.apply(call);
      }),
    );
  }

  const backend: Required<Backend> = emptyUntilCreated(
    {
      pairs: true,
      apply,
      read: (ids) => turns.read(() => snapshotOf(ids.map(table.read))),
      heldRuns: (limit) => turns.read(() => table.heldRuns(limit)),
    },
    options,
  );

  function finishInTransaction(transaction: SqliteDatabase, run: CallbackRunReference): void {
    const call = commitCall(run, backend);
    const theirs = transaction === options.database ? connection : connectionTo(transaction, "transaction");
    if (theirs.begin("BEGIN")) {
      theirs.exec("ROLLBACK");
      throw notInTransaction();
    }
    try {
      // SQLite has one writer at a time, so sharing the lease's row delays nobody any further.
      if (!tableOn(theirs, statements).finishOnce(call)) throw runAlreadyFinished();
    } catch (error) {
      doomTransaction(theirs);
      throw error;
    }
  }

  return { ...storesOn(backend), finishInTransaction };
}
