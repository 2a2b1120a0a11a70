// Real servers for the store benchmarks, each with the package's stores on it.
import { rmSync } from "node:fs";
import { join } from "node:path";
import { DatabaseSync } from "node:sqlite";
import { createClient } from "@redis/client";
import pg from "pg";
import { createPostgresCallbackStores } from "../../dist/postgres.js";
import { createRedisCallbackStores } from "../../dist/redis.js";
import { createSqliteCallbackStores } from "../../dist/sqlite.js";
import { scratchFolder, startPostgres, startRedis } from "../../test/integration/support/servers.js";

const host = "127.0.0.1";

/** Each gives `{ client, stores, stop }`. */
export const BACKENDS = {
  async Redis() {
    const server = await startRedis({ args: [] });
    const client = await createClient({ socket: { host, port: server.port } }).connect();
    return {
      client,
      stores: createRedisCallbackStores({ client }),
      stop: () => client.close().then(server.stop),
    };
  },
  async PostgreSQL() {
    const server = await startPostgres();
    const client = new pg.Pool({ host, port: server.port, user: "postgres", max: 10 }).on("error", () => {});
    return {
      client,
      stores: createPostgresCallbackStores({ client }),
      stop: () => client.end().then(server.stop),
    };
  },
  async SQLite() {
    const folder = scratchFolder();
    const client = new DatabaseSync(join(folder, "stores.db"));
    client.exec("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL");
    const stop = () => {
      client.close();
      rmSync(folder, { recursive: true });
    };
    return { client, stores: createSqliteCallbackStores({ database: client }), stop };
  },
};
