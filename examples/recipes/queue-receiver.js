// Answers 202 and leaves the work to queue-worker.js. A Redis list stands for your own queue.
import { createServer } from "node:http";
import {
  createCallbackReceiver,
  createNodeCallbackMiddleware,
  createRotatingCallbackKeyResolver,
} from "greatwait-receiver";
import { createRedisCallbackStores } from "greatwait-receiver/redis";
import { Redis } from "ioredis";

const { env } = process;
const keys = {
  current: { id: env.GREATWAIT_ENDPOINT_KEY_ID, secret: env.GREATWAIT_ENDPOINT_SECRET },
  next: {
    id: env.GREATWAIT_ENDPOINT_NEXT_KEY_ID,
    secret: env.GREATWAIT_ENDPOINT_NEXT_SECRET,
    overlapEndsAt: env.GREATWAIT_ENDPOINT_OVERLAP_ENDS_AT,
  },
};
// The worker uses the same stores. Redis needs persistence and `maxmemory-policy noeviction`.
const client = new Redis(env.REDIS_URL ?? "redis://localhost", { lazyConnect: true });
const receive = createCallbackReceiver({
  ...createRedisCallbackStores({ client }),
  resolveKey: createRotatingCallbackKeyResolver({ keys }),
  handler: async ({ data, idempotencyKey, completion, defer }) => {
    defer();
    // The completion holds a secret token: keep jobs out of logs.
    await client.lpush("jobs", JSON.stringify({ data, idempotencyKey, completion }));
  },
  onEvent: console.log,
});

createServer(createNodeCallbackMiddleware(receive)).listen(env.PORT ?? 3000);
