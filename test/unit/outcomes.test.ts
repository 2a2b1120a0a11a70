import { describe, expect, it, vi } from "vitest";
import { CallbackError } from "../../src/index.js";
import { deferrable } from "../support/completion.js";
import { crash, key, occurrenceId, setUp, sign } from "../support/receiver.js";

const answering = (answer) => ({ claim: () => answer, finish() {}, release() {}, renew() {} });

describe.each([
  [200, "handled", {}],
  [200, "duplicate_delivery", { options: { replay: answering("finished") } }],
  [200, "duplicate_run", { options: { occurrences: answering("finished") } }],
  [202, "deferred", { options: { handler: (delivery) => delivery.defer() }, fields: deferrable() }],
  [400, "malformed_header", { fields: { timestamp: "soon" } }],
  [400, "malformed_envelope", { fields: { rawBody: "{}" } }],
  [400, "occurrence_mismatch", { fields: { rawBody: '{"occurrenceId":"occ_other"}' } }],
  [401, "stale_timestamp", { fields: { timestamp: 1000 } }],
  [401, "unknown_key", { fields: { key: { ...key, id: "key_other" } } }],
  [401, "invalid_signature", { fields: { key: { ...key, secret: "guess" } } }],
  [405, "method_not_allowed", { request: { method: "GET" } }],
  [413, "body_too_large", { options: { maxBodyBytes: 1 } }],
  [415, "unsupported_media_type", { request: { headers: {} } }],
  [500, "handler_failed", { options: { handler: crash } }],
  [500, "invalid_data", { options: { schema: { "~standard": { validate: crash } } } }],
  [500, "body_already_read", { request: { rawBody: "{}" } }],
  [503, "in_progress", { options: { occurrences: answering("busy") } }],
  [503, "store_unavailable", { options: { replay: answering("maybe") } }],
  [503, "keys_unavailable", { options: { resolveKey: crash } }],
  [503, "body_incomplete", { request: { rawBody: crash } }],
])("%i %s", (status, code, { options, fields, request }) => {
  it("has only its code in the answer, and one event", async () => {
    const { receive, events } = setUp(options);
    expect(await receive({ ...(await sign(fields)), ...request })).toEqual({
      status,
      headers: {
        "content-type": "application/json",
        ...(status === 503 && { "retry-after": expect.stringMatching(/^\d+$/) }),
        ...(status === 405 && { allow: "POST, PUT" }),
      },
      body: status === 202 ? '{"greatwait":{"status":"pending"}}' : `{"code":"${code}"}`,
    });
    expect(events).toMatchObject([
      { code, status, message: expect.any(String), durationMs: expect.any(Number) },
    ]);
    expect(new CallbackError(code, "")).toMatchObject({ name: "CallbackError", code, status });
  });
});

it("times a request from its arrival", async () => {
  const { deliver, events } = setUp();
  const before = performance.now();
  await deliver();
  expect(events[0].durationMs).toBeLessThanOrEqual(performance.now() - before);
});

it.each([undefined, null, {}])("answers a request of %j rather than reject", async (request) => {
  expect((await setUp().receive(request)).status).toBe(500);
});

describe("the hooks", () => {
  it.each([new Error("boom"), "text", undefined])("get exactly the %o that was thrown", async (thrown) => {
    const onHandlerError = vi.fn();
    const { deliver, handler, events } = setUp({ handler: () => Promise.reject(thrown), onHandlerError });
    expect(await deliver({ deliveryId: "dlv_1" })).toBe("500 handler_failed");
    expect(onHandlerError).toHaveBeenCalledOnce();
    expect(onHandlerError.mock.calls[0][0]).toBe(thrown);
    expect(onHandlerError.mock.calls[0][1]).toBe(handler.mock.calls[0][0]);
    expect(events).toMatchObject([{ deliveryId: "dlv_1", occurrenceId, keyId: key.id }]);
    expect(events[0].error).toBe(thrown);
  });

  it.each([
    ["throw", crash],
    ["reject", async () => crash()],
  ])("change nothing when they %s", async (_, hook) => {
    const { deliver, handler } = setUp({ onEvent: hook, onHandlerError: hook });
    handler.mockImplementationOnce(crash);
    expect([await deliver(), await deliver()]).toEqual(["500 handler_failed", "200 handled"]);
  });

  it("are the only output: nothing is logged", async ({ onTestFinished }) => {
    onTestFinished(() => void vi.restoreAllMocks());
    const logs = ["log", "info", "warn", "error"].map((level) => vi.spyOn(console, level));
    await setUp({ handler: crash, onEvent: undefined }).deliver();
    expect(logs.flatMap((log) => log.mock.calls)).toEqual([]);
  });
});
