// Does the jobs of queue-receiver.js, and tells Greatwait how each one ended.
import { reportCallbackCompletion } from "greatwait-receiver";
import { createRedisCallbackStores } from "greatwait-receiver/redis";
import { Redis } from "ioredis";
import { work } from "../work.js";

const client = new Redis(process.env.REDIS_URL ?? "redis://localhost");
const stores = createRedisCallbackStores({ client });

while (true) {
  const popped = await client.brpop("jobs", 0);
  if (!popped) continue;
  const { completion, ...job } = JSON.parse(popped[1]);
  let succeeded = false;
  try {
    // A job can be queued twice, so the work must pass job.idempotencyKey to whatever it changes.
    await work(job);
    succeeded = true;
  } catch (error) {
    console.error(error);
  }
  const status = succeeded ? "succeeded" : "failed";
  await reportCallbackCompletion(completion, status, { stores, onEvent: console.error }).catch(console.error);
}
