import { createRedisCallbackStores } from "../../../../dist/redis.js";
import { inFrontOf, startCluster, startRedis, startSentinel } from "../../support/servers.js";
import { startUpstashShim } from "./upstash-shim.js";

const host = "127.0.0.1";
const ignore = () => {};

/** A spec's `options` go to the stores, and its `clientOptions` to the client. */
const storesOn = (client, { prefix, options }) =>
  createRedisCallbackStores({ client, keyPrefix: prefix, ...options });

function nodeRedis(name, create) {
  return async (spec) => {
    const client = create(await import(name), { host, port: spec.port }, spec.clientOptions);
    await client.on("error", ignore).connect();
    const close = () => (client.destroy ? client.destroy() : client.disconnect());
    return { client, stores: storesOn(client, spec), close };
  };
}

function ioredis(name, create) {
  return async (spec) => {
    const { default: Redis } = await import(name);
    const client = create(Redis, { host, port: spec.port }, spec.clientOptions);
    await client.on("error", ignore).ping();
    return { client, stores: storesOn(client, spec), close: () => client.disconnect() };
  };
}

async function upstash(spec) {
  const { Redis } = await import("@upstash/redis");
  const url = `http://${host}:${spec.port}`;
  const client = new Redis({ url, token: "test", enableTelemetry: false, ...spec.clientOptions });
  return { client, stores: storesOn(client, spec), close: ignore };
}

const client = ({ createClient }, socket, options) => createClient({ socket, ...options });
const pool = ({ createClientPool }, socket, options) => createClientPool({ socket, ...options });
const cluster = ({ createCluster }, socket, options) =>
  createCluster({ rootNodes: [{ socket }], ...options });
const sentinel = ({ createSentinel }, node, options) =>
  createSentinel({ name: "main", sentinelRootNodes: [node], ...options });

const ioClient = (Redis, node, options) => new Redis({ ...node, ...options });
const ioCluster = (Redis, node, options) => new Redis.Cluster([node], { keyPrefix: "app:", ...options });

/** By name: how to open the stores from a spec. */
export const DRIVERS = {
  "node-redis": nodeRedis("redis", client),
  "node-redis pool": nodeRedis("redis", pool),
  "node-redis cluster": nodeRedis("redis", cluster),
  "node-redis sentinel": nodeRedis("redis", sentinel),
  "node-redis 5": nodeRedis("redis5", client),
  "node-redis 5 pool": nodeRedis("redis5", pool),
  "node-redis 5 cluster": nodeRedis("redis5", cluster),
  "node-redis 5 sentinel": nodeRedis("redis5", sentinel),
  "node-redis 4": nodeRedis("redis4", client),
  "node-redis 4 cluster": nodeRedis("redis4", cluster),
  ioredis: ioredis("ioredis", ioClient),
  "ioredis with a keyPrefix": ioredis("ioredis", (Redis, node) =>
    ioClient(Redis, node, { keyPrefix: "app:" }),
  ),
  "ioredis cluster": ioredis("ioredis", ioCluster),
  "ioredis 5": ioredis("ioredis5", ioClient),
  "ioredis 5 cluster": ioredis("ioredis5", ioCluster),
  "ioredis 4": ioredis("ioredis4", ioClient),
  "ioredis 4 cluster": ioredis("ioredis4", ioCluster),
  Upstash: upstash,
};

/** By name: how to start each server, and its drivers. `clients.test.ts` covers the earlier majors. */
export const BACKENDS = {
  Redis: {
    start: startRedis,
    drivers: ["node-redis", "ioredis", "ioredis with a keyPrefix", "node-redis pool"],
  },
  Valkey: { start: () => startRedis({ name: "valkey-server" }), drivers: ["ioredis", "node-redis"] },
  "Redis Cluster": { start: startCluster, drivers: ["node-redis cluster", "ioredis cluster"] },
  "Redis Sentinel": {
    start: inFrontOf(startRedis, startSentinel),
    drivers: ["node-redis sentinel"],
    raceSize: 200,
  },
  "Upstash shim": { start: inFrontOf(startRedis, startUpstashShim), drivers: ["Upstash"], raceSize: 200 },
};
