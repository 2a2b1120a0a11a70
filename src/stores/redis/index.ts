import { checkBoolean, checkOption } from "../../support/options.js";
import { type ListableCallbackStores, storesOn } from "../shared/stores.js";
import { redisBackend } from "./backend.js";
import { connectionOf, type RedisClient } from "./client.js";

export type { RedisClient } from "./client.js";

/** Options of `createRedisCallbackStores`. */
export interface RedisCallbackStoresOptions {
  client: RedisClient;
  /** Starts every key, after the client's own prefix. Default `greatwait:`. */
  keyPrefix?: string | undefined;
  /** Accepts a server that may evict any key, and so may let finished work run again. Default `false`. */
  allowEviction?: boolean | undefined;
}

/**
 * Stores in Redis or Valkey, Cluster included, for any number of machines. The server needs persistence, or
 * a restart forgets finished work.
 *
 * @example
 * const stores = createRedisCallbackStores({ client: await createClient({ url }).connect() });
 */
export function createRedisCallbackStores(options: RedisCallbackStoresOptions): ListableCallbackStores {
  const connection = connectionOf(options?.client);
  const { keyPrefix = "greatwait:", allowEviction = false } = options;
  checkOption(typeof keyPrefix === "string", "keyPrefix", "a string");
  checkBoolean(allowEviction, "allowEviction");
  return storesOn(redisBackend(connection, { keyPrefix, allowEviction }));
}
