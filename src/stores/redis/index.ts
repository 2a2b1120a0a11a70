import type { CallbackStores } from "../../claims/stores.js";
import { toHex } from "../../protocol/signature.js";
import { checkOption } from "../../support/options.js";
import { batched, type SendBatch } from "../shared/batch.js";
import { type Answer, answersFrom, type Call, durationOf, storesOn } from "../shared/calls.js";
import { connectionOf, type RedisClient } from "./client.js";
import { SCRIPT } from "./script.js";

export type { RedisClient } from "./client.js";

/** Options of `createRedisCallbackStores`. */
export interface RedisCallbackStoresOptions {
  client: RedisClient;
  /** Starts every key, after an ioredis client's own prefix. Default `greatwait:`. */
  keyPrefix?: string | undefined;
}

// Small enough that in a burst Redis works on one batch while this process works on another.
const MAX_CALLS = 32;

const isReply = (error: unknown, code: string) => `${Object(error).message}`.startsWith(code);

/**
 * Stores in Redis or Valkey, Cluster included, for any number of machines. The server needs
 * `maxmemory-policy noeviction` and persistence, or it may forget finished work.
 *
 * @example
 * const stores = createRedisCallbackStores({ client: await createClient({ url }).connect() });
 */
export function createRedisCallbackStores(options: RedisCallbackStoresOptions): CallbackStores {
  let { evaluate, isCluster } = connectionOf(options?.client);
  const { keyPrefix = "greatwait:" } = options;
  checkOption(typeof keyPrefix === "string", "keyPrefix", "a string");
  let digest: string | undefined;

  async function runScript(calls: Call[]): Promise<unknown> {
    const keys = calls.map((call) => `${keyPrefix}v1:${call.id}`);
    const values = [];
    for (const call of calls) {
      values.push(
        call.operation,
        call.owner,
        durationOf(call),
        `${call.redeliveryAttempt}`,
        call.strictOnceOnly,
      );
    }
    const argument = JSON.stringify(values);
    digest ??= toHex(await crypto.subtle.digest("SHA-1", new TextEncoder().encode(SCRIPT)));
    try {
      return await evaluate("evalsha", digest, keys, argument);
    } catch (error) {
      if (!isReply(error, "NOSCRIPT")) throw error;
      return await evaluate("eval", SCRIPT, keys, argument);
    }
  }

  const send: SendBatch<Answer> = async (calls) => {
    try {
      const reply = `${await runScript(calls)}`;
      return answersFrom(reply.slice(0, calls.length), `Redis refused the call:${reply.slice(calls.length)}`);
    } catch (error) {
      // Some hosts put a cluster behind one address, so that a plain client meets its slots.
      if (calls.length === 1 || !isReply(error, "CROSSSLOT")) throw error;
      isCluster = true;
      return (await Promise.all(calls.map((call) => send([call])))).flat();
    }
  };

  // In a cluster each key gets a script of its own, and the client pipelines them to their nodes.
  return storesOn(batched(send, { laneOf: (call) => (isCluster ? call.id : ""), maxCalls: MAX_CALLS }));
}
