// Bind a D1 database as DB, and set the keys with `wrangler secret put`.
import { env } from "cloudflare:workers";
import {
  createCallbackReceiver,
  createFetchCallbackHandler,
  createRotatingCallbackKeyResolver,
} from "greatwait-receiver";
import { createD1CallbackStores } from "greatwait-receiver/d1";
import { work } from "./work.js";

// A function, so that the Worker can be deployed before its secrets are set.
const keys = () => ({
  current: { id: env.GREATWAIT_ENDPOINT_KEY_ID, secret: env.GREATWAIT_ENDPOINT_SECRET },
  next: {
    id: env.GREATWAIT_ENDPOINT_NEXT_KEY_ID,
    secret: env.GREATWAIT_ENDPOINT_NEXT_SECRET,
    overlapEndsAt: env.GREATWAIT_ENDPOINT_OVERLAP_ENDS_AT,
  },
});
const receive = createCallbackReceiver({
  ...createD1CallbackStores({ database: env.DB }),
  resolveKey: createRotatingCallbackKeyResolver({ keys }),
  handler: work,
  onEvent: console.log,
});

// Mounted as `fetch`, the handler finds ctx.waitUntil, which gives deferred work 30 seconds.
export default { fetch: createFetchCallbackHandler(receive) };
