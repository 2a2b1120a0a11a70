import {
  createCallbackReceiver,
  createInMemoryCallbackStores,
  createNodeCallbackMiddleware,
  createRotatingCallbackKeyResolver,
} from "greatwait-receiver";
import Koa from "koa";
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
const callbacks = createNodeCallbackMiddleware(receive);

const app = new Koa();
// Above any body parser, which would use up the signed bytes, and above any login or CSRF check.
app.use((context, next) => {
  if (context.path !== "/callbacks") return next();
  context.respond = false;
  return callbacks(context.req, context.res);
});
app.listen(env.PORT ?? 3000);
