import { Database } from "bun:sqlite";
import {
  createCallbackReceiver,
  createFetchCallbackHandler,
  createRotatingCallbackKeyResolver,
} from "greatwait-receiver";
import { createSqliteCallbackStores } from "greatwait-receiver/sqlite";
import { work } from "./work.js";

const { env } = Bun;
const keys = {
  current: { id: env.GREATWAIT_ENDPOINT_KEY_ID, secret: env.GREATWAIT_ENDPOINT_SECRET },
  next: {
    id: env.GREATWAIT_ENDPOINT_NEXT_KEY_ID,
    secret: env.GREATWAIT_ENDPOINT_NEXT_SECRET,
    overlapEndsAt: env.GREATWAIT_ENDPOINT_OVERLAP_ENDS_AT,
  },
};
const receive = createCallbackReceiver({
  // For one machine, with a disk that outlives a deploy.
  ...createSqliteCallbackStores({ database: new Database("callbacks.db") }),
  resolveKey: createRotatingCallbackKeyResolver({ keys }),
  handler: work,
  onEvent: console.log,
});

Bun.serve({
  port: env.PORT ?? 3000,
  // Seconds. By default Bun hangs up on a handler that takes more than 10.
  idleTimeout: 255,
  routes: { "/callbacks": createFetchCallbackHandler(receive) },
});
