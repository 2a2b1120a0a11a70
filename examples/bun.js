import { Database } from "bun:sqlite";
import {
  callbackKeysFromEnv,
  createCallbackReceiver,
  createFetchCallbackHandler,
  createRotatingCallbackKeyResolver,
} from "greatwait-receiver";
import { createSqliteCallbackStores } from "greatwait-receiver/sqlite";
import { work } from "./work.js";

const receive = createCallbackReceiver({
  // For one machine, with a disk that outlives a deploy.
  ...createSqliteCallbackStores({ database: new Database("callbacks.db") }),
  resolveKey: createRotatingCallbackKeyResolver({ keys: callbackKeysFromEnv(Bun.env) }),
  handler: work,
  onEvent: console.log,
});

Bun.serve({
  port: Bun.env.PORT ?? 3000,
  // Seconds. By default Bun hangs up on a handler that takes more than 10.
  idleTimeout: 255,
  routes: { "/callbacks": createFetchCallbackHandler(receive) },
});
