// deno run --allow-net --allow-env deno.js
import {
  createCallbackReceiver,
  createFetchCallbackHandler,
  createInMemoryCallbackStores,
  createRotatingCallbackKeyResolver,
} from "greatwait-receiver";
import { work } from "./work.js";

const env = Deno.env.toObject();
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

Deno.serve({ port: Number(env.PORT ?? 3000) }, (request) =>
  new URL(request.url).pathname === "/callbacks" ? callbacks(request) : new Response(null, { status: 404 }),
);
