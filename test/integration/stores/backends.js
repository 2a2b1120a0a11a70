// Each server that the stores support, with the clients that are tested on it.
import { rmSync } from "node:fs";
import { join } from "node:path";
import {
  scratchFolder,
  startCluster,
  startPgBouncer,
  startPostgres,
  startRedis,
  startSentinel,
} from "../support/servers.js";

/** A server in front of another. Faults hit the one behind. */
const inFrontOf = (startBack, startFront) => async () => {
  const back = await startBack();
  const front = await startFront(back);
  return { ...back, port: front.port, stop: () => front.stop().then(back.stop) };
};

async function sqliteFile() {
  const folder = scratchFolder();
  const path = join(folder, "stores.db");
  const database = new (process.getBuiltinModule("node:sqlite").DatabaseSync)(path);
  database.exec("PRAGMA journal_mode = WAL");
  database.close();
  return { path, stop: () => rmSync(folder, { recursive: true }) };
}

/** By name: how to start it, its drivers, and whether it has `finishInTransaction`. */
export const BACKENDS = {
  PostgreSQL: { start: startPostgres, drivers: ["pg", "postgres.js"], sql: true },
  PgBouncer: { start: inFrontOf(startPostgres, startPgBouncer), drivers: ["pg", "postgres.js"], sql: true },
  SQLite: { start: sqliteFile, drivers: ["node:sqlite", "better-sqlite3"], sql: true },
  Redis: {
    start: startRedis,
    drivers: ["node-redis", "ioredis", "ioredis with a keyPrefix", "node-redis pool"],
  },
  Valkey: { start: () => startRedis({ name: "valkey-server" }), drivers: ["ioredis", "node-redis"] },
  "Redis Cluster": { start: startCluster, drivers: ["node-redis cluster", "ioredis cluster"] },
  "Redis Sentinel": { start: inFrontOf(startRedis, startSentinel), drivers: ["node-redis sentinel"] },
};

let prefixes = 0;

/** Describes stores on a server, under a prefix that nothing has used. */
export const specFor = ({ port, path }, driver) => ({ driver, port, path, prefix: `t${++prefixes}_` });
