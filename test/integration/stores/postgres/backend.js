import { createPostgresCallbackStores } from "../../../../dist/postgres.js";
import { inFrontOf, startPgBouncer, startPostgres } from "../../support/servers.js";

const host = "127.0.0.1";
const ignore = () => {};

/** A pg pool that survives its server going away. */
export async function openPool(port, options) {
  const { default: pg } = await import("pg");
  const pool = new pg.Pool({ host, port, user: "postgres", ...options });
  return pool.on("error", ignore).on("connect", (client) => client.on("error", ignore));
}

/** Runs `work` in a transaction on one of a pool's connections. */
export async function inTransaction(pool, work) {
  const connection = await pool.connect();
  try {
    await connection.query("BEGIN");
    await work(connection);
    await connection.query("COMMIT");
    connection.release();
  } catch (error) {
    await connection.query("ROLLBACK").catch(ignore);
    connection.release(error.code !== "run_already_finished");
    throw error;
  }
}

/** `commit(run, id)` adds a row to `<prefix>effects` and records the run, in one transaction. */
function postgres(client, { prefix, options }, { query, transaction, close }) {
  // In `public` unless `options` says otherwise, so that tests can name the tables without a schema.
  const stores = createPostgresCallbackStores({ client, tablePrefix: prefix, schema: "public", ...options });
  const commit = (run, id, beforeCommit = ignore) =>
    transaction(async (tx) => {
      await (tx.unsafe ?? tx.query).call(tx, `INSERT INTO ${prefix}effects VALUES ($1)`, [id]);
      await stores.finishInTransaction(tx, run);
      await beforeCommit();
    });
  return { client, stores, query, commit, close };
}

/** By name: how to open the stores from a spec. */
export const DRIVERS = {
  async pg(spec) {
    const pool = await openPool(spec.port);
    return postgres(pool, spec, {
      query: async (sql) => (await pool.query(sql)).rows,
      transaction: (work) => inTransaction(pool, work),
      close: () => pool.end(),
    });
  },
  "postgres.js 3": (spec) => DRIVERS["postgres.js"](spec, "postgres3"),
  async "postgres.js"(spec, name = "postgres") {
    const { default: connect } = await import(name);
    const sql = connect({ host, port: spec.port, user: "postgres", prepare: false, onnotice: ignore });
    return postgres(sql, spec, {
      query: async (text) => [...(await sql.unsafe(text))],
      transaction: (work) => sql.begin(work),
      close: () => sql.end({ timeout: 1 }),
    });
  },
  async PGlite(spec) {
    const database = await (await import("@electric-sql/pglite")).PGlite.create();
    return postgres(database, spec, {
      query: async (sql) => (await database.query(sql)).rows,
      transaction: (work) => database.transaction(work),
      close: () => database.close(),
    });
  },
};

/** By name: how to start each server, its drivers, and whether it has `finishInTransaction`. */
export const BACKENDS = {
  PostgreSQL: { start: startPostgres, drivers: ["pg", "postgres.js"], sql: true },
  PgBouncer: { start: inFrontOf(startPostgres, startPgBouncer), drivers: ["pg", "postgres.js"], sql: true },
};
