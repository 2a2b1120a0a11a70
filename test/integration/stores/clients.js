// Opens the built package's stores on each supported client, from a plain description that a child process
// can be handed: `{ driver, port | path, prefix }`. Drivers load on demand, as not every Node can load each.
import { createPostgresCallbackStores } from "../../../dist/postgres.js";
import { createRedisCallbackStores } from "../../../dist/redis.js";
import { createSqliteCallbackStores } from "../../../dist/sqlite.js";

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
function postgres(client, { prefix }, { query, transaction, close }) {
  const stores = createPostgresCallbackStores({ client, tablePrefix: prefix });
  const commit = (run, id, beforeCommit = ignore) =>
    transaction(async (tx) => {
      await (tx.unsafe ?? tx.query).call(tx, `INSERT INTO ${prefix}effects VALUES ($1)`, [id]);
      await stores.finishInTransaction(tx, run);
      await beforeCommit();
    });
  return { client, stores, query, commit, close };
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

async function redis(client, { prefix }) {
  client.on("error", ignore);
  if (client.defineCommand) await client.ping();
  else await client.connect();
  const stores = createRedisCallbackStores({ client, keyPrefix: prefix });
  return { client, stores, close: () => (client.defineCommand ? client.disconnect() : client.destroy()) };
}

const nodeRedis = (create) => async (spec) => redis(create(await import("redis"), spec.port), spec);
const ioredis = (create) => async (spec) => redis(create(await import("ioredis"), spec.port), spec);

const DRIVERS = {
  async pg(spec) {
    // As the docs advise, handlers have a pool apart from the stores'.
    const [pool, handlers] = [await openPool(spec.port, { max: 4 }), await openPool(spec.port, { max: 6 })];
    return postgres(pool, spec, {
      query: async (sql) => (await handlers.query(sql)).rows,
      transaction: (work) => inTransaction(handlers, work),
      close: () => Promise.all([pool.end(), handlers.end()]),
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
  "node:sqlite": async (spec) =>
    sqlite(new (process.getBuiltinModule("node:sqlite").DatabaseSync)(spec.path), spec),
  "better-sqlite3": async (spec) => sqlite(new (await import("better-sqlite3")).default(spec.path), spec),
  "node-redis": nodeRedis(({ createClient }, port) => createClient({ socket: { host, port } })),
  "node-redis pool": nodeRedis(({ createClientPool }, port) => createClientPool({ socket: { host, port } })),
  "node-redis cluster": nodeRedis(({ createCluster }, port) =>
    createCluster({ rootNodes: [{ socket: { host, port } }] }),
  ),
  "node-redis sentinel": nodeRedis(({ createSentinel }, port) =>
    createSentinel({ name: "main", sentinelRootNodes: [{ host, port }] }),
  ),
  ioredis: ioredis(({ Redis }, port) => new Redis({ host, port })),
  "ioredis with a keyPrefix": ioredis(({ Redis }, port) => new Redis({ host, port, keyPrefix: "app:" })),
  "ioredis cluster": ioredis(({ Cluster }, port) => new Cluster([{ host, port }], { keyPrefix: "app:" })),
};

/** Gives `{ client, stores, close }`, and for SQL also `query` and `commit`. */
export const openStores = (spec) => DRIVERS[spec.driver](spec);
