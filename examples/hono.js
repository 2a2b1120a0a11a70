import { serve } from "@hono/node-server";
import {
  createCallbackReceiver,
  createFetchCallbackHandler,
  createInMemoryCallbackStores,
  createRotatingCallbackKeyResolver,
} from "greatwait-receiver";
import { Hono } from "hono";
import { work } from "./work.js";

const { env } = process;
const keys = {
  current: { id: env.GREATWAIT_ENDPOINT_KEY_ID, secret: env.GREATWAIT_ENDPOINT_SECRET },
  next: {
    id: env.GREATWAIT_ENDPOINT_NEXT_KEY_ID,
    secret: env.GREATWAIT_ENDPOINT_NEXT_SECRET,
    overlapEndsAt: env.GREATWAIT_ENDPOINT_OVERLAP_ENDS_AT,
  },
};
const receive = createCallbackReceiver({
  // One process only, and a restart forgets what finished. In production, use a store from docs/stores.md.
  ...createInMemoryCallbackStores(),
  resolveKey: createRotatingCallbackKeyResolver({ keys }),
  handler: work,
  onEvent: console.log,
});
const callbacks = createFetchCallbackHandler(receive);

const app = new Hono();
// Above any middleware that reads the body. On Workers, pass c.executionCtx as the second argument.
app.all("/callbacks", (c) => callbacks(c.req.raw));
serve({ fetch: app.fetch, port: Number(env.PORT ?? 3000) });
