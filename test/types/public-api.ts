// Compiled, never run: see test/unit/types.test.ts.
import http from "node:http";
import http2 from "node:http2";
import * as api from "greatwait-receiver";
import { signCallback } from "greatwait-receiver/testing";
import { expectTypeOf } from "vitest";
import { z } from "zod";

const { env } = process;
const current = { id: env.ID, secret: env.SECRET };
const next = { id: env.NEXT_ID, secret: env.NEXT_SECRET, overlapEndsAt: env.OVERLAP_ENDS_AT };
const resolveKey = api.createRotatingCallbackKeyResolver({ keys: async () => ({ current, next }) });
const stores = api.createInMemoryCallbackStores({ now: Date.now });
const base = { ...stores, resolveKey, handler() {} };

// A schema types the data; without one it is unknown.
api.createCallbackReceiver({
  ...base,
  schema: z.object({ invoice: z.string().transform(Number) }),
  handler: ({ data }) => expectTypeOf(data).toEqualTypeOf<{ invoice: number }>(),
  onHandlerError: (_, { data }) => expectTypeOf(data).toEqualTypeOf<{ invoice: number }>(),
});
const receive = api.createCallbackReceiver({
  ...base,
  onEvent: ({ code }) => expectTypeOf(code).toEqualTypeOf<api.CallbackOutcomeCode | api.CallbackFaultCode>(),
  async handler({ data, trigger, signal, completion, defer }) {
    expectTypeOf(data).toBeUnknown();
    expectTypeOf(signal).toEqualTypeOf<AbortSignal>();
    if (trigger.kind === "redelivery") expectTypeOf(trigger.sourceAttemptId).toBeString();
    await api.reportCallbackCompletion(completion, "succeeded", { stores, signal, fetch });
    // @ts-expect-error Only "succeeded" and "failed" can be reported.
    await api.reportCallbackCompletion(completion, "pending");
    // @ts-expect-error The work is a function, not a promise.
    defer(Promise.resolve());
    return defer(async () => {});
  },
});
// @ts-expect-error Typed data needs a schema to vouch for it.
api.createCallbackReceiver({ ...base, handler: (_: api.CallbackDelivery<{ invoice: number }>) => {} });
// @ts-expect-error The handler is required.
api.createCallbackReceiver({ ...stores, resolveKey });
// @ts-expect-error A replay store cannot renew.
api.createCallbackReceiver({ ...base, occurrences: stores.replay });
// @ts-expect-error A rotation needs its end.
api.createRotatingCallbackKeyResolver({ keys: { current, next: current } });

// A spread delivery loses its getters, and the types say so.
api.createCallbackReceiver({
  ...base,
  handler(delivery) {
    const copy = { ...delivery, data: 1 };
    expectTypeOf(copy.plannedFor).toBeString();
    // @ts-expect-error The signal is gone.
    copy.signal;
    // @ts-expect-error So the copy is no delivery.
    return copy satisfies api.CallbackDelivery;
  },
});

// Strictness by job, queue workers, and looking into the stores.
api.createCallbackReceiver({
  ...base,
  concurrency: 10,
  strictOnceOnly: ({ scheduleId }) => scheduleId === "sch_1",
});
// @ts-expect-error The choice cannot be async.
api.createCallbackReceiver({ ...base, strictOnceOnly: async () => true });
const job = await api.runCallbackJob(undefined, ({ signal }) => signal.throwIfAborted(), { stores });
expectTypeOf(job.outcome).toEqualTypeOf<"succeeded" | "duplicate" | "busy" | "failed">();
expectTypeOf((await stores.inspect("occ_1")).lease?.since).toEqualTypeOf<Date | undefined>();

// Requests and answers.
const signed = await signCallback({ key: current, data: { invoice: "7" }, attempt: 2 });
expectTypeOf(await receive(signed)).toEqualTypeOf<{
  status: number;
  headers: Record<string, string>;
  body: string;
}>();
expectTypeOf(receive.drain({ signal: AbortSignal.timeout(1) })).toEqualTypeOf<Promise<void>>();
// @ts-expect-error Text is not the signed bytes.
receive({ rawBody: "{}", headers: new Headers() });

// Each adapter fits its host, and takes a wrapped receiver.
const middleware = api.createNodeCallbackMiddleware((request) => receive(request));
http.createServer(middleware);
http2.createServer(middleware);
http.createServer(async (request) =>
  receive({ rawBody: await api.readExactCallbackBody(request), headers: request.headers }),
);
const request = new Request("https://receiver.example/", { headers: signed.headers, body: signed.rawBody });
expectTypeOf(api.readExactCallbackBody(request)).resolves.toExtend<Uint8Array>();
expectTypeOf(api.createFetchCallbackHandler(receive)(request)).toEqualTypeOf<Promise<Response>>();
expectTypeOf((await api.createLambdaCallbackHandler(receive)({ body: null })).statusCode).toBeNumber();

// A store's methods may be sync or async, and a verdict narrows on `ok`.
const replay: api.ReplayStore = {
  claim: async ({ id }) => (id ? "busy" : "claimed"),
  finish() {},
  async release() {},
};
const verdict = await api.createCallbackVerifier({ resolveKey, replay })(signed);
if (verdict.ok) expectTypeOf(verdict.envelope).toEqualTypeOf<api.CallbackEnvelope>();
else expectTypeOf(verdict.code).toEqualTypeOf<api.CallbackOutcomeCode>();
expectTypeOf<api.CallbackError["code"]>().toEqualTypeOf<api.CallbackErrorCode>();
