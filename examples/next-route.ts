// Save as app/callbacks/route.ts.
import {
  createCallbackReceiver,
  createFetchCallbackHandler,
  createRotatingCallbackKeyResolver,
} from "greatwait-receiver";
import { createRedisCallbackStores } from "greatwait-receiver/redis";
import { Redis } from "ioredis";
import { after } from "next/server";
import { work } from "./work.js";

const { env } = process;
// A function, because `next build` imports this file with no secrets set.
const keys = () => ({
  current: { id: env.GREATWAIT_ENDPOINT_KEY_ID, secret: env.GREATWAIT_ENDPOINT_SECRET },
  next: {
    id: env.GREATWAIT_ENDPOINT_NEXT_KEY_ID,
    secret: env.GREATWAIT_ENDPOINT_NEXT_SECRET,
    overlapEndsAt: env.GREATWAIT_ENDPOINT_OVERLAP_ENDS_AT,
  },
});
// Instances share no memory. Redis needs persistence and `maxmemory-policy noeviction`.
const client = new Redis(env.REDIS_URL ?? "redis://localhost", { lazyConnect: true });
const receive = createCallbackReceiver({
  ...createRedisCallbackStores({ client }),
  resolveKey: createRotatingCallbackKeyResolver({ keys }),
  handler: work,
  onEvent: console.log,
});

// `after` keeps the host running for deferred work.
export const POST = createFetchCallbackHandler(receive, { waitUntil: after });
export const PUT = POST;
