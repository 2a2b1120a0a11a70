import { createRedisCallbackStores } from "../../../../dist/redis.js";
import { inFrontOf, startCluster, startRedis, startSentinel } from "../../support/servers.js";

const host = "127.0.0.1";
const ignore = () => {};

async function redis(client, { prefix }) {
  client.on("error", ignore);
  if (client.defineCommand) await client.ping();
  else await client.connect();
  const stores = createRedisCallbackStores({ client, keyPrefix: prefix });
  return { client, stores, close: () => (client.defineCommand ? client.disconnect() : client.destroy()) };
}

const nodeRedis = (create) => async (spec) => redis(create(await import("redis"), spec.port), spec);
const ioredis = (create) => async (spec) => redis(create(await import("ioredis"), spec.port), spec);

/** By name: how to open the stores from a spec. */
export const DRIVERS = {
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

/** By name: how to start each server, its drivers, and whether it has `finishInTransaction`. */
export const BACKENDS = {
  Redis: {
    start: startRedis,
    drivers: ["node-redis", "ioredis", "ioredis with a keyPrefix", "node-redis pool"],
  },
  Valkey: { start: () => startRedis({ name: "valkey-server" }), drivers: ["ioredis", "node-redis"] },
  "Redis Cluster": { start: startCluster, drivers: ["node-redis cluster", "ioredis cluster"] },
  "Redis Sentinel": { start: inFrontOf(startRedis, startSentinel), drivers: ["node-redis sentinel"] },
};
