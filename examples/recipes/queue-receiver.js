// Answers 202 and leaves the work to queue-worker.js, through BullMQ.
import { createServer } from "node:http";
import { Queue } from "bullmq";
import {
  callbackKeysFromEnv,
  createCallbackReceiver,
  createNodeCallbackMiddleware,
  createRotatingCallbackKeyResolver,
} from "greatwait-receiver";
import { createRedisCallbackStores } from "greatwait-receiver/redis";
import { Redis } from "ioredis";

const client = new Redis(process.env.REDIS_URL ?? "redis://localhost");
const queue = new Queue("callbacks", {
  connection: client,
  defaultJobOptions: {
    // Safe, since runCallbackJob rejects only if nothing ran.
    attempts: 3,
    backoff: { type: "exponential", delay: 1000 },
    // A job holds the completion's secret token, so none is kept.
    removeOnComplete: true,
    removeOnFail: true,
  },
});

const receive = createCallbackReceiver({
  ...createRedisCallbackStores({ client }),
  resolveKey: createRotatingCallbackKeyResolver({ keys: callbackKeysFromEnv(process.env) }),
  async handler({ defer, data, completion, deliveryId }) {
    defer();
    // Each of Greatwait's retries has a new deliveryId, and needs a job of its own to report on it. Under
    // idempotencyKey BullMQ would drop them for as long as it kept the first, and it refuses that key's colon.
    await queue.add("work", { data, completion }, { jobId: deliveryId });
  },
  onEvent: console.log,
});

createServer(createNodeCallbackMiddleware(receive)).listen(process.env.PORT ?? 3000);
