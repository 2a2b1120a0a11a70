// Start your OpenTelemetry SDK before this file loads: node --import ./instrumentation.js opentelemetry.js
import { createServer } from "node:http";
import { metrics, SpanStatusCode, trace } from "@opentelemetry/api";
import {
  callbackKeysFromEnv,
  createCallbackReceiver,
  createInMemoryCallbackStores,
  createNodeCallbackMiddleware,
  createRotatingCallbackKeyResolver,
} from "greatwait-receiver";
import { work } from "../work.js";

const tracer = trace.getTracer("greatwait-receiver");
const meter = metrics.getMeter("greatwait-receiver");
const events = meter.createCounter("greatwait.events");
const duration = meter.createHistogram("greatwait.request.duration", { unit: "ms" });

const receive = createCallbackReceiver({
  // One process only, and a restart forgets what finished. In production, use a store from docs/stores.md.
  ...createInMemoryCallbackStores(),
  resolveKey: createRotatingCallbackKeyResolver({ keys: callbackKeysFromEnv(process.env) }),
  handler: work,
  onEvent({ code, message, status, durationMs, occurrenceId, scheduleId, attempt }) {
    // Only the code is a label. Ids are unbounded, and a forger chooses them.
    events.add(1, { code });
    // A background fault belongs to no answer, and may come after the span has ended.
    if (status === undefined) return;
    duration.record(durationMs ?? 0, { code });

    const span = trace.getActiveSpan();
    span?.setAttributes({
      "greatwait.code": code,
      "greatwait.occurrence_id": occurrenceId,
      "greatwait.schedule_id": scheduleId,
      "greatwait.attempt": attempt,
    });
    if (status >= 500) span?.setStatus({ code: SpanStatusCode.ERROR, message });
  },
});

// The span is active in the handler and in onEvent, so the work's own spans become its children.
const callbacks = createNodeCallbackMiddleware((request) =>
  tracer.startActiveSpan("greatwait.callback", (span) => receive(request).finally(() => span.end())),
);

createServer(callbacks).listen(process.env.PORT ?? 3000);
