// Does the jobs of queue-receiver.js. However often one is queued, retried or stalled, finished work is not repeated.
import { Worker } from "bullmq";
import { runCallbackJob } from "greatwait-receiver";
import { createRedisCallbackStores } from "greatwait-receiver/redis";
import { Redis } from "ioredis";
import { work } from "../work.js";

// BullMQ's workers require this setting.
const client = new Redis(process.env.REDIS_URL ?? "redis://localhost", { maxRetriesPerRequest: null });
// The same stores as the receiver's.
const stores = createRedisCallbackStores({ client });

const worker = new Worker(
  "callbacks",
  async ({ data: { data, completion } }) => {
    // A throw in the work is reported as failed, and the retry is Greatwait's.
    await runCallbackJob(completion, ({ idempotencyKey }) => work({ data, idempotencyKey }), {
      stores,
      onEvent: console.log,
    });
  },
  { connection: client, concurrency: 10 },
);
worker.on("error", console.error);

process.once("SIGTERM", async () => {
  await worker.close();
  await client.quit();
});
