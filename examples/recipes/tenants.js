// With TENANTS=north,south, /callbacks/north takes the keys in NORTH_GREATWAIT_ENDPOINT_*, and so on.
import express from "express";
import {
  callbackKeysFromEnv,
  createCallbackReceiver,
  createNodeCallbackMiddleware,
  createRotatingCallbackKeyResolver,
} from "greatwait-receiver";
import { createRedisCallbackStores } from "greatwait-receiver/redis";
import { Redis } from "ioredis";
import { work } from "../work.js";

const { env } = process;
// All tenants share the stores.
const client = new Redis(env.REDIS_URL ?? "redis://localhost", { lazyConnect: true });
const stores = createRedisCallbackStores({ client });
const app = express();

for (const tenant of env.TENANTS?.split(",") ?? []) {
  const keys = callbackKeysFromEnv({ get: (name) => env[`${tenant.toUpperCase()}_${name}`] });
  const receive = createCallbackReceiver({
    ...stores,
    // Without it, one tenant could sign another's occurrence id and mark that run as finished.
    namespace: tenant,
    resolveKey: createRotatingCallbackKeyResolver({ keys }),
    handler: (delivery) => work(delivery, tenant),
    onEvent: (event) => console.log(tenant, event),
  });
  app.all(`/callbacks/${tenant}`, createNodeCallbackMiddleware(receive));
}
app.listen(env.PORT ?? 3000);
