// A whole receiver. Set GREATWAIT_ENDPOINT_KEY_ID and GREATWAIT_ENDPOINT_SECRET, then run this file.
import http from "node:http";
import {
  callbackKeysFromEnv,
  createCallbackReceiver,
  createInMemoryCallbackStores,
  createNodeCallbackMiddleware,
  createRotatingCallbackKeyResolver,
} from "greatwait-receiver";

const { HOST, PORT = 3000 } = process.env;

/** How often the work has run, for the demo to read. */
export let runs = 0;

async function work() {
  runs++;
}

/** The receiver. Its stores are for one process only, and forget on restart. */
export const receive = createCallbackReceiver({
  ...createInMemoryCallbackStores(),
  resolveKey: createRotatingCallbackKeyResolver({ keys: callbackKeysFromEnv(process.env) }),
  // Slow work is deferred: Greatwait gets a 202 now, and a report when the work ends.
  handler: (delivery) => (delivery.data?.slow ? delivery.defer(work) : work()),
});

/** The server, on every interface unless HOST names one. */
export const server = http.createServer(createNodeCallbackMiddleware(receive)).listen(Number(PORT), HOST);
