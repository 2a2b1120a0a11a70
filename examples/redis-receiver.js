// The receiver that the serverless and full-stack examples mount. Their instances share no memory.
import {
  callbackKeysFromEnv,
  createCallbackReceiver,
  createRotatingCallbackKeyResolver,
} from "greatwait-receiver";
import { createRedisCallbackStores } from "greatwait-receiver/redis";
import { Redis } from "ioredis";
import { work } from "./work.js";

// A build may import this file with no Redis and no secrets, so both wait for the first callback.
const client = new Redis(process.env.REDIS_URL ?? "redis://localhost", { lazyConnect: true });
const keys = () => callbackKeysFromEnv(process.env);

export const receive = createCallbackReceiver({
  ...createRedisCallbackStores({ client }),
  resolveKey: createRotatingCallbackKeyResolver({ keys }),
  handler: work,
  onEvent: console.log,
});
