import { createMysqlCallbackStores } from "../../../../dist/mysql.js";
import { addressOf, MYSQL_SERVERS } from "./servers.js";

const ignore = () => {};

/** A promise pool of mysql2, or of `mysql2-v2` or `mysql2-v1`, its previous majors. */
export async function openPool(port, options, name = "mysql2") {
  const { default: mysql } = await import(`${name}/promise.js`);
  return mysql.createPool({ ...addressOf(port), ...options });
}

/** Runs `work` in a transaction on one of a pool's connections. */
export async function inTransaction(pool, work) {
  const connection = await pool.getConnection();
  try {
    await connection.beginTransaction();
    await work(connection);
    await connection.commit();
  } catch (error) {
    await connection.rollback().catch(ignore);
    throw error;
  } finally {
    connection.release();
  }
}

/** `commit(run, id)` adds a row to `<prefix>effects` and records the run, in one transaction. */
async function open({ port, prefix, options, poolOptions, name }, clientOf = (pool) => pool) {
  const pool = await openPool(port, poolOptions, name);
  const client = clientOf(pool);
  const stores = createMysqlCallbackStores({ client, tablePrefix: prefix, ...options });
  const commit = (run, id, beforeCommit = ignore) =>
    inTransaction(pool, async (connection) => {
      await connection.query(`INSERT INTO ${prefix}effects VALUES (${connection.escape(id)})`);
      await stores.finishInTransaction(connection, run);
      await beforeCommit();
    });
  const query = async (sql, values) => (await pool.query(sql, values))[0];
  return { client, pool, stores, query, commit, close: () => pool.end().catch(ignore) };
}

/** By name: how to open the stores from a spec. A wrapper takes the same path through the stores as an ORM. */
export const DRIVERS = {
  mysql2: (spec) => open(spec),
  "a mysql2 wrapper": (spec) => open(spec, (pool) => ({ query: (text, values) => pool.query(text, values) })),
};

/** By name: how to start each server, its drivers, and whether it has `finishInTransaction`. */
export const BACKENDS = Object.fromEntries(
  Object.entries(MYSQL_SERVERS).map(([name, start]) => [
    name,
    { start, drivers: ["mysql2"], sql: true, raceSize: 300 },
  ]),
);
