// `createCallbackStores` as a user would write it, on a Redis that is used for nothing but GET and a swap.
import { createCallbackStores } from "../../../../dist/stores.js";
import { startRedis } from "../../support/servers.js";

const SWAP = `if (redis.call("GET", KEYS[1]) or "") ~= ARGV[1] then return 0 end
redis.call("SET", KEYS[1], ARGV[2], "PXAT", ARGV[3])
return 1`;

/** By name: how to open the stores from a spec. */
export const DRIVERS = {
  async "read and swap"({ port, prefix }) {
    const { Redis } = await import("ioredis");
    const client = new Redis({ host: "127.0.0.1", port, keyPrefix: prefix }).on("error", () => {});
    await client.ping();
    const stores = createCallbackStores({
      read: (key) => client.get(key),
      swap: async (key, expected, next, expiresAtMs) =>
        (await client.eval(SWAP, 1, key, expected ?? "", next, expiresAtMs)) === 1,
    });
    return { client, stores, close: () => client.disconnect() };
  },
};

/** By name: how to start each server, and its drivers. */
export const BACKENDS = {
  "A compare-and-swap database": { start: startRedis, drivers: ["read and swap"], raceSize: 500 },
};
