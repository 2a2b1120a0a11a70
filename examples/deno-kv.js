// deno run --unstable-kv --allow-net --allow-env --allow-read --allow-write deno-kv.js
import {
  callbackKeysFromEnv,
  createCallbackReceiver,
  createFetchCallbackHandler,
  createRotatingCallbackKeyResolver,
} from "greatwait-receiver";
import { createCallbackStores } from "greatwait-receiver/stores";
import { work } from "./work.js";

const env = Deno.env.toObject();
const kv = await Deno.openKv(env.KV_PATH);

export const stores = createCallbackStores({
  read: async (key) => (await kv.get([key])).value,
  async swap(key, expected, next, expiresAtMs) {
    // Deno KV compares versions, not values, so find the version that holds the expected text.
    const entry =
      expected === undefined ? { key: [key], versionstamp: null, value: null } : await kv.get([key]);
    if ((entry.value ?? undefined) !== expected) return false;
    const expireIn = expiresAtMs - Date.now();
    const { ok } = await kv.atomic().check(entry).set([key], next, { expireIn }).commit();
    return ok;
  },
});

const receive = createCallbackReceiver({
  ...stores,
  resolveKey: createRotatingCallbackKeyResolver({ keys: callbackKeysFromEnv(env) }),
  handler: work,
  onEvent: console.log,
});

Deno.serve({ hostname: env.HOST, port: Number(env.PORT ?? 3000) }, createFetchCallbackHandler(receive));
