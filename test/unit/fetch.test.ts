import { describe, expect, it, vi } from "vitest";
import { createFetchCallbackHandler } from "../../src/index.js";
import { requestOf, summaryOf } from "../support/fetch.js";
import { crash, fakeTime, gate, hurry, setUp, sign, signSized, stall } from "../support/receiver.js";

function mount(options) {
  const receiver = setUp(options);
  const handle = createFetchCallbackHandler(receiver.receive);
  return { ...receiver, handle, answer: async (request) => summaryOf(await handle(request)) };
}

it("turns a request into a response with the outcome's headers", async () => {
  const { handle, answer } = mount();
  expect(await answer(requestOf(await sign()))).toBe("200 handled");
  const refusal = await handle(new Request("https://receiver.example/"));
  expect([refusal.status, refusal.headers.get("allow")]).toEqual([405, "POST, PUT"]);
});

it.each([
  ["was read", (request) => request.json()],
  ["is locked", (request) => request.body.getReader()],
])("answers 500 with the cure when the body %s", async (_, spoil) => {
  const { answer, events } = mount();
  const request = requestOf(await sign());
  await spoil(request);
  expect(await answer(request)).toBe("500 body_already_read");
  expect(events[0].message).toContain("request.json()");
});

it("refuses a request with no body", async () => {
  expect(await mount().answer(requestOf(await sign(), null))).toBe("401 invalid_signature");
});

it.each([
  [69_632, "200 handled"],
  [69_633, "413 body_too_large"],
  [2_000_000, "413 body_too_large"],
])("answers %i bytes with %s", async (size, expected) => {
  expect(await mount().answer(requestOf(await signSized(size)))).toBe(expected);
});

it("uses the receiver's limit, through a wrapper too", async () => {
  const { receive } = setUp({ maxBodyBytes: 100_000 });
  const handle = createFetchCallbackHandler((request) => receive(request));
  expect(await summaryOf(await handle(requestOf(await signSized(100_000))))).toBe("200 handled");
});

const MB = 1024 * 1024;

/** A delivery whose body comes from a stream, with these extra headers. */
async function streaming(source, headers = {}) {
  const signed = await sign();
  return requestOf({ headers: { ...signed.headers, ...headers } }, new ReadableStream(source));
}

describe("a refused body", () => {
  const endless = () => ({
    pull: vi.fn((controller) => controller.enqueue(new Uint8Array(MB))),
    cancel: vi.fn(),
  });

  it("is read to its end, so that the connection can carry the answer", async () => {
    const response = await mount().handle(requestOf(await signSized(2 * MB)));
    expect(response.status).toBe(413);
    expect(response.headers.get("connection")).toBeNull();
  });

  it.each([
    ["POST", 413],
    ["PATCH", 405],
  ])("of a %s that never ends is thrown away only in part, and never cancelled", async (method, status) => {
    const source = endless();
    const response = await mount().handle(new Request(await streaming(source), { method }));
    expect(response.status).toBe(status);
    expect(response.headers.get("connection")).toBe("close");
    expect(source.pull.mock.calls.length).toBeLessThan(12);
    expect(source.cancel).not.toHaveBeenCalled();
  });

  it("is not read at all if it is declared too large to throw away", async () => {
    const source = endless();
    const response = await mount().handle(await streaming(source, { "content-length": 100 * MB }));
    expect(response.status).toBe(413);
    expect(response.headers.get("connection")).toBe("close");
    expect(source.pull.mock.calls.length).toBeLessThan(2);
  });

  it("gets its 413 though the rest never comes", async () => {
    const request = await streaming({ pull: stall }, { "content-length": 69_633 });
    fakeTime();
    expect(await hurry(mount().answer(request))).toBe("413 body_too_large");
  });
});

const reset = Object.assign(new Error("aborted"), { code: "ECONNRESET" });

it.each([
  ["before its first byte", [reset]],
  ["in the middle", [Uint8Array.of(1), new Error("gone")]],
])("claims nothing when the body breaks off %s", async (_, [...steps]) => {
  const { answer, storeCalls } = mount();
  function pull(controller) {
    const step = steps.shift();
    if (step instanceof Error) throw step;
    controller.enqueue(step);
  }
  const body = new ReadableStream({ pull }, { highWaterMark: 0 });
  const request = requestOf({ headers: { "content-length": 100 } }, body);
  expect(await answer(request)).toBe("503 body_incomplete");
  expect(storeCalls()).toBe(0);
});

describe("behind a parser that used up the body", () => {
  it.each([
    ["is empty", { pull: (controller) => controller.close() }],
    ["fails at once", { pull: crash }],
    ["stays silent", { pull: stall }],
  ])("a stream that %s gets 500 with the cure", async (_, source) => {
    const requests = [
      await streaming(source, { "content-length": 400 }),
      await streaming(source, { "transfer-encoding": "chunked" }),
    ];
    fakeTime();
    const { answer, events } = mount();
    for (const request of requests) expect(await hurry(answer(request))).toBe("500 body_already_read");
    expect(events[0].message).toContain("express.json()");
  });

  it("a body of another length than was sent gets 500, unless a proxy decoded it", async () => {
    const { rawBody, headers } = await sign();
    const answerWith = (extra) => mount().answer(requestOf({ rawBody, headers: { ...headers, ...extra } }));
    expect(await answerWith({ "content-length": 100 })).toBe("500 body_already_read");
    expect(await answerWith({ "content-length": 100, "content-encoding": "gzip" })).toBe("200 handled");
  });
});

it("waits for a slow body that has begun", async () => {
  const advance = fakeTime();
  const { rawBody, headers } = await sign();
  const { readable, writable } = new TransformStream();
  const writer = writable.getWriter();
  const answer = mount().answer(
    requestOf({ headers: { ...headers, "content-length": rawBody.length } }, readable),
  );
  await writer.write(rawBody.subarray(0, 1));
  await advance(60_000);
  await writer.write(rawBody.subarray(1));
  await writer.close();
  expect(await answer).toBe("200 handled");
});

it.each([
  ["{ request }", (request) => ({ request })],
  ["an object with only its method and headers", ({ method, headers }) => ({ method, headers })],
  ["nothing", () => undefined],
])("answers 500 and says what to pass, when it is given %s", async (_, wrap) => {
  const { answer, events } = mount();
  expect(await answer(wrap(requestOf(await sign())))).toBe("500 body_already_read");
  expect(events[0].message).toContain("Pass the Request itself");
});

it.each([
  ["throws", crash],
  ["forgets to return the answer", async () => {}],
])("answers 500 when a wrapper around the receiver %s", async (_, wrapper) => {
  const handle = createFetchCallbackHandler(wrapper);
  expect(await summaryOf(await handle(requestOf(await sign())))).toBe("500 handler_failed");
});

describe("waitUntil", () => {
  it.each([
    [
      "a Worker's third argument",
      (receive, host, request) => createFetchCallbackHandler(receive)(request, {}, host),
    ],
    ["a second argument", (receive, host, request) => createFetchCallbackHandler(receive)(request, host)],
    [
      "the options",
      (receive, host, request) =>
        createFetchCallbackHandler(receive, { waitUntil: (work) => host.waitUntil(work) })(request),
    ],
  ])("is taken from %s, before the handler ends", async (_, call) => {
    const { work, started, open } = gate();
    const { receive, codes } = setUp({ handler: work });
    const host = {
      kept: [],
      waitUntil(promise) {
        this.kept.push(promise);
      },
    };
    const response = call(receive, host, requestOf(await sign()));
    await started;
    expect(host.kept).toHaveLength(1);
    open();
    await host.kept[0];
    expect(codes()).toEqual(["handled"]);
    expect((await response).status).toBe(200);
  });

  it("changes nothing if it throws", async () => {
    const handle = createFetchCallbackHandler(setUp().receive, { waitUntil: crash });
    expect((await handle(requestOf(await sign()))).status).toBe(200);
  });
});
