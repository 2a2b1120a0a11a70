// Needs Node compatibility. Bind a Hyperdrive configuration as HYPERDRIVE, with its caching turned off.
import { env, waitUntil } from "cloudflare:workers";
import {
  callbackKeysFromEnv,
  createCallbackReceiver,
  createFetchCallbackHandler,
  createRotatingCallbackKeyResolver,
} from "greatwait-receiver";
import { createPostgresCallbackStores } from "greatwait-receiver/postgres";
import pg from "pg";
import { work } from "./work.js";

const resolveKey = createRotatingCallbackKeyResolver({ keys: () => callbackKeysFromEnv(env) });

export default {
  /** @param {Request} request */
  async fetch(request) {
    // A Worker's connections last one request, so each request gets its own pool, stores and receiver.
    // The pool connects only once a callback has proved authentic.
    const pool = new pg.Pool({ connectionString: env.HYPERDRIVE.connectionString, max: 3 });
    pool.on("error", console.error);
    const receive = createCallbackReceiver({
      ...createPostgresCallbackStores({ client: pool }),
      resolveKey,
      handler: work,
      onEvent: console.log,
    });

    const response = await createFetchCallbackHandler(receive)(request);
    waitUntil(receive.drain().then(() => pool.end()));
    return response;
  },
};
