// Bind a D1 database as DB, and set the keys with `wrangler secret put`.
import { env } from "cloudflare:workers";
import {
  callbackKeysFromEnv,
  createCallbackReceiver,
  createFetchCallbackHandler,
  createRotatingCallbackKeyResolver,
} from "greatwait-receiver";
import { createD1CallbackStores } from "greatwait-receiver/d1";
import { work } from "./work.js";

const receive = createCallbackReceiver({
  ...createD1CallbackStores({ database: env.DB }),
  // A function, so that the Worker can be deployed before its secrets are set.
  resolveKey: createRotatingCallbackKeyResolver({ keys: () => callbackKeysFromEnv(env) }),
  handler: work,
  onEvent: console.log,
});

export default { fetch: createFetchCallbackHandler(receive) };
