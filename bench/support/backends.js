// The integration tests' servers and drivers.
import { BACKENDS, openStores, specFor } from "../../test/integration/stores/backends.js";
import { startRedis } from "../../test/integration/support/servers.js";

export { BACKENDS, openStores, specFor };

/** The tests' Redis syncs every write to disk. A hosted one does not. */
export const startPlainRedis = () => startRedis({ args: [] });

/** By name: the server and driver that stand for a store. All but Redis sync every commit to disk. */
export const STORES = {
  Redis: { start: startPlainRedis, driver: "node-redis" },
  PostgreSQL: { start: BACKENDS.PostgreSQL.start, driver: "pg" },
  MySQL: { start: BACKENDS["MySQL 8"].start, driver: "mysql2" },
  MongoDB: { start: BACKENDS.MongoDB.start, driver: "mongodb" },
  SQLite: { start: BACKENDS.SQLite.start, driver: "node:sqlite" },
};

/** Calls `use` with a resource, and then ends it whatever happens. */
export async function using(opening, use) {
  const resource = await opening;
  try {
    return await use(resource);
  } finally {
    await (resource.stop ?? resource.close)();
  }
}

/** Calls `use` with fresh stores on a server. */
export const withStores = (server, driver, use) => using(openStores(specFor(server, driver)), use);
