import { rmSync } from "node:fs";
import { join } from "node:path";
import { createSqliteCallbackStores } from "../../../../dist/sqlite.js";
import { scratchFolder } from "../../support/servers.js";

const ignore = () => {};

async function sqliteFile() {
  const folder = scratchFolder();
  const path = join(folder, "stores.db");
  const database = new (process.getBuiltinModule("node:sqlite").DatabaseSync)(path);
  database.exec("PRAGMA journal_mode = WAL; PRAGMA busy_timeout = 20000");
  return {
    path,
    /** A file cannot crash, so its outage is another connection's lock. Gives the function that ends it. */
    lock() {
      database.exec("BEGIN IMMEDIATE");
      return () => database.exec("COMMIT");
    },
    stop() {
      database.close();
      rmSync(folder, { recursive: true });
    },
  };
}

function sqlite(database, { prefix }) {
  database.exec("PRAGMA busy_timeout = 20000");
  const stores = createSqliteCallbackStores({ database, tablePrefix: prefix });
  async function commit(run, id, beforeCommit = ignore) {
    database.exec("BEGIN IMMEDIATE");
    try {
      database.prepare(`INSERT INTO ${prefix}effects VALUES (?)`).run(id);
      stores.finishInTransaction(database, run);
      beforeCommit();
      database.exec("COMMIT");
    } catch (error) {
      database.exec("ROLLBACK");
      throw error;
    }
  }
  const query = async (sql) => {
    const statement = database.prepare(sql);
    return /^\s*(SELECT|EXPLAIN)/.test(sql) ? statement.all() : statement.run();
  };
  return { client: database, stores, query, commit, close: () => database.close() };
}

/** By name: how to open the stores from a spec. */
export const DRIVERS = {
  "node:sqlite": async (spec) =>
    sqlite(new (process.getBuiltinModule("node:sqlite").DatabaseSync)(spec.path), spec),
  "better-sqlite3": async (spec) => sqlite(new (await import("better-sqlite3")).default(spec.path), spec),
  libsql: async (spec) => sqlite(new (await import("libsql")).default(spec.path), spec),
};

/** By name: how to start each server, its drivers, and whether it has `finishInTransaction`. */
export const BACKENDS = {
  SQLite: { start: sqliteFile, drivers: ["node:sqlite", "better-sqlite3"], sql: true },
};
