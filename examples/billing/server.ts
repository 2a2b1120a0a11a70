import { createServer } from "node:http";
import {
  callbackKeysFromEnv,
  createNodeCallbackMiddleware,
  createRotatingCallbackKeyResolver,
} from "greatwait-receiver";
import { pool } from "./database.ts";
import { createReceiver } from "./receiver.ts";
import { statements } from "./statements.ts";

const receive = createReceiver({
  resolveKey: createRotatingCallbackKeyResolver({ keys: callbackKeysFromEnv(process.env) }),
  onEvent: (event) => console.log(JSON.stringify(event)),
});
const server = createServer(createNodeCallbackMiddleware(receive)).listen(process.env.PORT ?? 3000);

process.once("SIGTERM", async () => {
  server.close();
  await receive.drain();
  await Promise.all([statements.close(), pool.end()]);
});
