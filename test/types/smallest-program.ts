import http from "node:http";
import {
  createCallbackReceiver,
  createInMemoryCallbackStores,
  createNodeCallbackMiddleware,
  createRotatingCallbackKeyResolver,
} from "greatwait-receiver";

declare function work(data: unknown): Promise<void>;

const { occurrences, replay } = createInMemoryCallbackStores();
const { GREATWAIT_ENDPOINT_KEY_ID: id, GREATWAIT_ENDPOINT_SECRET: secret } = process.env;
const resolveKey = createRotatingCallbackKeyResolver({ keys: { current: { id, secret } } });
const receive = createCallbackReceiver({
  occurrences,
  replay,
  resolveKey,
  handler: async (d) => work(d.envelope.data),
});
const middleware = createNodeCallbackMiddleware(receive);
http.createServer((request, response) => void middleware(request, response)).listen(3000);
