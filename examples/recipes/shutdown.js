import { once } from "node:events";
import { createServer } from "node:http";
import {
  createCallbackReceiver,
  createInMemoryCallbackStores,
  createNodeCallbackMiddleware,
  createRotatingCallbackKeyResolver,
} from "greatwait-receiver";
import { work } from "../work.js";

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
const server = createServer(createNodeCallbackMiddleware(receive)).listen(env.PORT ?? 3000);

await once(process, "SIGTERM");
// Keep this under the time that your host allows before it kills the process.
const signal = AbortSignal.timeout(Number(env.SHUTDOWN_MS ?? 25_000));
try {
  // Requests first, so that no new work can start; then deferred work, which has no connection.
  await once(server.close(), "close", { signal });
  await receive.drain({ signal });
  // Close the stores' database client here, and no earlier.
  process.exit(0);
} catch {
  console.error("Stopped with work unfinished. Greatwait will retry it.");
  process.exit(1);
}
