import {
  createCallbackReceiver,
  createLambdaCallbackHandler,
  createRotatingCallbackKeyResolver,
} from "greatwait-receiver";
import { createRedisCallbackStores } from "greatwait-receiver/redis";
import { Redis } from "ioredis";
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
// Instances share no memory. Redis needs persistence and `maxmemory-policy noeviction`.
const client = new Redis(env.REDIS_URL ?? "redis://localhost", { lazyConnect: true });
const receive = createCallbackReceiver({
  ...createRedisCallbackStores({ client }),
  resolveKey: createRotatingCallbackKeyResolver({ keys }),
  handler: work,
  onEvent: console.log,
});

// For API Gateway (REST or HTTP), a function URL or an Application Load Balancer.
export const handler = createLambdaCallbackHandler(receive);
