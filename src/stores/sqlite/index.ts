import type { CallbackStores } from "../../claims/stores.js";
import { checkOption } from "../../support/options.js";
import { sleep } from "../../support/time.js";
import { batched } from "../shared/batch.js";
import { type Answer, type Call, describeClient, hasMethods, storesOn } from "../shared/calls.js";
import { creatingTables, type SqlStoreOptions, sweepPacer } from "../shared/sql.js";
import { isMissingTable, type Statement, sqliteStatements } from "../shared/sqlite-sql.js";
import {
  type CallbackRunReference,
  commitCall,
  notInTransaction,
  runAlreadyFinished,
  sharedConnection,
} from "../shared/transaction.js";

export { sqliteCallbackSchema } from "../shared/sqlite-sql.js";

interface SqliteStatement {
  all(...values: (string | number)[]): unknown[];
  run(...values: (string | number)[]): unknown;
}

/** The part of a `node:sqlite`, better-sqlite3 or `bun:sqlite` database that is used here. */
export interface SqliteDatabase {
  exec(sql: string): unknown;
  prepare(sql: string): SqliteStatement;
}

/** Options of `createSqliteCallbackStores`. */
export interface SqliteCallbackStoresOptions extends SqlStoreOptions {
  database: SqliteDatabase;
}

/** The two stores, and the way to record a run together with its effects. */
export interface SqliteCallbackStores extends CallbackStores {
  /**
   * Records the run in the transaction that is open on `transaction`, a connection to the same file.
   * Throws `run_already_finished` if it is recorded already: let that roll the transaction back.
   */
  finishInTransaction(transaction: SqliteDatabase, run: CallbackRunReference): void;
}

const LOCK_WAIT_MS = 30_000;

function checkDatabase(database: unknown, name: string): void {
  const expected = `a node:sqlite, better-sqlite3 or bun:sqlite database, not ${describeClient(database)}`;
  // D1 has these two methods as well, but they are asynchronous.
  checkOption(hasMethods(database, "exec", "prepare") && !hasMethods(database, "batch"), name, expected);
}

/** Opens a transaction, or gives `false` if one is open. Not every driver has a flag for that. */
function begin(database: SqliteDatabase, sql: "BEGIN" | "BEGIN IMMEDIATE"): boolean {
  try {
    database.exec(sql);
    return true;
  } catch (error) {
    if (/within a transaction/.test(Object(error).message)) return false;
    throw error;
  }
}

/** Runs `work` in a write transaction of its own, failing at once if another connection has the lock. */
function transact<T>(database: SqliteDatabase, readTimeout: SqliteStatement, work: () => T): T {
  // SQLite's own wait would block the event loop, and storeTimeoutMs with it.
  const [timeout] = Object.values(readTimeout.all()[0] as object);
  if (timeout) database.exec("PRAGMA busy_timeout = 0");
  try {
    if (!begin(database, "BEGIN IMMEDIATE")) {
      throw sharedConnection("Keep transactions synchronous, or give the stores a connection of their own.");
    }
    try {
      const result = work();
      database.exec("COMMIT");
      return result;
    } catch (error) {
      // Some errors, such as a full disk, have already rolled back.
      begin(database, "BEGIN");
      database.exec("ROLLBACK");
      throw error;
    }
  } finally {
    if (timeout) database.exec(`PRAGMA busy_timeout = ${timeout}`);
  }
}

/** Tries again, without blocking, while another connection holds the lock. */
async function waitingForLock<T>(attempt: () => T): Promise<T> {
  for (let waited = 0; ; ) {
    try {
      return attempt();
    } catch (error) {
      if (waited >= LOCK_WAIT_MS || !/database is locked/.test(Object(error).message)) throw error;
      const delay = 1 + Math.random() * Math.min(waited, 20);
      waited += delay;
      await sleep(delay);
    }
  }
}

/**
 * Stores in a SQLite file, which any number of processes on one machine can share.
 *
 * @example
 * const stores = createSqliteCallbackStores({ database: new DatabaseSync("app.db") });
 */
export function createSqliteCallbackStores(options: SqliteCallbackStoresOptions): SqliteCallbackStores {
  const database = options?.database;
  checkDatabase(database, "database");
  const statements = sqliteStatements(options);
  const shouldSweep = sweepPacer();

  const cache = new Map<string, SqliteStatement>();
  const prepared = (sql: string) =>
    cache.get(sql) ?? (cache.set(sql, database.prepare(sql)).get(sql) as SqliteStatement);
  const returnsRow = ({ sql, values }: Statement, call: Call) =>
    prepared(sql).all(...values(call)).length > 0;
  const write = <T>(work: () => T) =>
    waitingForLock(() => transact(database, prepared("PRAGMA busy_timeout"), work));
  const withTables = creatingTables(options, isMissingTable, () =>
    write(() => database.exec(statements.schema.join(";"))),
  );

  function apply(call: Call): Answer {
    const statement = statements[call.operation];
    if (call.operation === "claim" || call.operation === "renew") {
      if (returnsRow(statement, call)) return "claimed";
      return returnsRow(statements.refusal, call) ? "finished" : "busy";
    }
    prepared(statement.sql).run(...statement.values(call));
    return "finished";
  }

  // The calls of one turn share a commit, and with it the wait for the disk.
  const send = (calls: Call[]) => {
    const sweep = shouldSweep(calls);
    return withTables(() =>
      write(() => {
        if (sweep) prepared(statements.sweep).run();
        return calls.map(apply);
      }),
    );
  };

  return {
    ...storesOn(batched(send)),
    finishInTransaction(transaction, run) {
      checkDatabase(transaction, "transaction");
      const { sql, values } = statements.commit;
      const call = commitCall(run);
      if (begin(transaction, "BEGIN")) {
        transaction.exec("ROLLBACK");
        throw notInTransaction();
      }
      const commit = transaction === database ? prepared(sql) : transaction.prepare(sql);
      if (commit.all(...values(call)).length === 0) throw runAlreadyFinished();
    },
  };
}
