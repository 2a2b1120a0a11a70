// Start your OpenTelemetry SDK before this file loads: node --import ./instrumentation.js opentelemetry.js
import { createServer } from "node:http";
import { metrics } from "@opentelemetry/api";
import {
  createCallbackReceiver,
  createInMemoryCallbackStores,
  createNodeCallbackMiddleware,
  createRotatingCallbackKeyResolver,
} from "greatwait-receiver";
import { work } from "../work.js";

const meter = metrics.getMeter("greatwait-receiver");
const events = meter.createCounter("greatwait.events");
const duration = meter.createHistogram("greatwait.request.duration", { unit: "ms" });

const { env } = process;
const keys = {
  current: { id: env.GREATWAIT_ENDPOINT_KEY_ID, secret: env.GREATWAIT_ENDPOINT_SECRET },
  next: {
    id: env.GREATWAIT_ENDPOINT_NEXT_KEY_ID,
    secret: env.GREATWAIT_ENDPOINT_NEXT_SECRET,
    overlapEndsAt: env.GREATWAIT_ENDPOINT_OVERLAP_ENDS_AT,
  },
};
const receive = createCallbackReceiver({
  // One process only, and a restart forgets what finished. In production, use a store from docs/stores.md.
  ...createInMemoryCallbackStores(),
  resolveKey: createRotatingCallbackKeyResolver({ keys }),
  handler: work,
  onEvent: ({ code, durationMs }) => {
    // Only the code is a label. Ids are unbounded, and a forger chooses them.
    events.add(1, { code });
    if (durationMs !== undefined) duration.record(durationMs, { code });
  },
});

createServer(createNodeCallbackMiddleware(receive)).listen(env.PORT ?? 3000);
