import { describe, expect, it, vi } from "vitest";
import { createFetchCallbackHandler } from "../../src/index.js";
import { requestOf, summaryOf } from "../support/fetch.js";
import { crash, gate, setUp, sign, signSized, stall } from "../support/receiver.js";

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

it("stops a body that never ends, without waiting for it to be cancelled", async () => {
  const pull = vi.fn((controller) => controller.enqueue(new Uint8Array(10_000)));
  const cancel = vi.fn(stall);
  const request = requestOf(await sign(), new ReadableStream({ pull, cancel }));
  expect(await mount().answer(request)).toBe("413 body_too_large");
  expect(pull.mock.calls.length).toBeLessThan(10);
  expect(cancel).toHaveBeenCalledOnce();
});

it("refuses a declared length without reading", async () => {
  const headers = { ...(await sign()).headers, "content-length": "69633" };
  const request = requestOf({ headers }, new ReadableStream({ pull: stall }));
  expect(await mount().answer(request)).toBe("413 body_too_large");
});

it("claims nothing when the body breaks off", async () => {
  const { answer, storeCalls } = mount();
  const request = requestOf(await sign(), new ReadableStream({ pull: crash }));
  expect(await answer(request)).toBe("503 body_incomplete");
  expect(storeCalls()).toBe(0);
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
