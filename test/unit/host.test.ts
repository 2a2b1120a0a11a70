import { createServer } from "node:http";
import { afterEach, describe, expect, it, vi } from "vitest";
import { createFetchCallbackHandler, createNodeCallbackMiddleware } from "../../src/index.js";
import { deferrable, mockCompletionEndpoint } from "../support/completion.js";
import { requestOf, summaryOf } from "../support/fetch.js";
import { listen, post } from "../support/loopback.js";
import { crash, setUp, sign } from "../support/receiver.js";

mockCompletionEndpoint();
afterEach(() => {
  vi.unstubAllEnvs();
  vi.unstubAllGlobals();
});

const ADAPTERS = [
  {
    name: "Fetch",
    create: createFetchCallbackHandler,
    send: async (handle, signed) => summaryOf(await handle(requestOf(signed))),
  },
  {
    name: "Node",
    create: createNodeCallbackMiddleware,
    send: async (middleware, signed) => post(await listen(createServer(middleware)), signed).answer,
  },
];

const PENDING = "202 pending";
const AWAITED = "200 handled";

const onWorkers = () => vi.stubGlobal("navigator", { userAgent: "Cloudflare-Workers" });

describe.each(ADAPTERS)("the $name adapter", ({ create, send }) => {
  /** Delivers one callback whose work is deferred, checks that the work ran, and gives the answer. */
  async function answerToDeferred(options) {
    const work = vi.fn();
    const { receive } = setUp({ handler: (delivery) => delivery.defer(work) });
    const answer = await send(create(receive, options), await sign(deferrable()));
    await receive.drain();
    expect(work).toHaveBeenCalledOnce();
    return answer;
  }

  it("answers before deferred work on a long-lived server", async () => {
    expect(await answerToDeferred()).toBe(PENDING);
  });

  it.each(["AWS_LAMBDA_FUNCTION_NAME", "DENO_DEPLOY", "FUNCTIONS_WORKER_RUNTIME", "K_SERVICE", "VERCEL"])(
    "awaits deferred work where %s is set",
    async (variable) => {
      vi.stubEnv(variable, "1");
      expect(await answerToDeferred()).toBe(AWAITED);
    },
  );

  it.each([
    ["Workers", onWorkers],
    ["Netlify", () => vi.stubGlobal("Netlify", { context: null })],
  ])("awaits deferred work on %s, when there is no waitUntil", async (_, becomeHost) => {
    becomeHost();
    expect(await answerToDeferred()).toBe(AWAITED);
  });

  it.each([
    ["Vercel", Symbol.for("@vercel/request-context"), (context) => ({ get: () => context })],
    ["a Next.js host", Symbol.for("@next/request-context"), (context) => ({ get: () => context })],
    ["Netlify", "Netlify", (context) => ({ context })],
    ["Supabase", "EdgeRuntime", (context) => context],
  ])("finds the waitUntil of %s, and prefers it to awaiting", async (_, name, publish) => {
    const context = { waitUntil: vi.fn() };
    vi.stubGlobal(name, publish(context));
    vi.stubEnv("AWS_LAMBDA_FUNCTION_NAME", "1");
    expect(await answerToDeferred()).toBe(PENDING);
    expect(context.waitUntil).toHaveBeenCalledWith(expect.any(Promise));
    expect(context.waitUntil.mock.contexts[0]).toBe(context);
  });

  it("lets waitUntil override the host's", async () => {
    const [given, found] = [vi.fn(), vi.fn()];
    vi.stubGlobal("Netlify", { context: { waitUntil: found } });
    expect(await answerToDeferred({ waitUntil: given })).toBe(PENDING);
    expect(given).toHaveBeenCalled();
    expect(found).not.toHaveBeenCalled();
  });

  it("awaits deferred work if the host's waitUntil throws", async () => {
    vi.stubGlobal("Netlify", { context: { waitUntil: crash } });
    expect(await answerToDeferred()).toBe(AWAITED);
  });

  it("lets awaitDeferred override the host either way", async () => {
    expect(await answerToDeferred({ awaitDeferred: true, waitUntil() {} })).toBe(AWAITED);
    vi.stubEnv("K_SERVICE", "always-on");
    expect(await answerToDeferred({ awaitDeferred: false })).toBe(PENDING);
  });

  it.each([
    ["waitUntil", { waitUntil: {} }],
    ["awaitDeferred", { awaitDeferred: "false" }],
    ["options", true],
  ])("throws at once on a bad %s", (name, options) => {
    expect(() => create(crash, options)).toThrow(`${name} must be`);
  });
});
