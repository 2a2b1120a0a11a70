import { describe, expect, it } from "vitest";
import * as api from "../../src/index.js";
import { setUp } from "../support/receiver.js";

const stores = api.createInMemoryCallbackStores();
const valid = { ...stores, resolveKey: () => undefined, handler() {} };
const naming = (option) =>
  expect.objectContaining({ code: "invalid_option", message: expect.stringContaining(option) });

describe.each([Number.NaN, 0, -1, 1.5, "30000", null])("%o is refused", (value) => {
  it.each(["maxBodyBytes", "leaseMs", "maxRunMs", "retainMs", "storeTimeoutMs"])("as %s", (option) => {
    expect(() => api.createCallbackReceiver({ ...valid, [option]: value })).toThrow(naming(option));
  });

  it("by the other entry points", async () => {
    expect(() => api.createCallbackVerifier({ ...valid, maxBodyBytes: value })).toThrow(
      naming("maxBodyBytes"),
    );
    expect(() => api.createInMemoryCallbackStores({ maxRecords: value })).toThrow(naming("maxRecords"));
    const reading = api.readExactCallbackBody(new ReadableStream(), { maxBodyBytes: value });
    await expect(reading).rejects.toEqual(naming("maxBodyBytes"));
  });
});

it.each([
  ["occurrences", undefined],
  ["occurrences", { ...stores.occurrences, renew: undefined }],
  ["replay", {}],
  ["resolveKey", "secret"],
  ["handler", undefined],
  ["onEvent", console],
  ["onHandlerError", true],
  ["now", 0],
  ["schema", { parse() {} }],
  ["schema", null],
  ["strictOnceOnly", "false"],
  ["namespace", ""],
  ["namespace", "a\0b"],
  ["namespace", 7],
  ["leaseMs", Infinity],
  ["storeTimeoutMs", 2 ** 31],
])("a bad %s throws at construction (%#)", (option, value) => {
  expect(() => api.createCallbackReceiver({ ...valid, [option]: value })).toThrow(naming(option));
});

it("a bad clock for the memory stores throws at construction", () => {
  expect(() => api.createInMemoryCallbackStores({ now: Date.now() })).toThrow(naming("now"));
});

it.each([
  ["createCallbackReceiver", "resolveKey"],
  ["createCallbackVerifier", "resolveKey"],
  ["createRotatingCallbackKeyResolver", "keys"],
  ["createNodeCallbackMiddleware", "receive"],
  ["createFetchCallbackHandler", "receive"],
  ["createLambdaCallbackHandler", "receive"],
])("%s with no argument names %s", (factory, option) => {
  expect(new Map(Object.entries(api)).get(factory)).toThrow(naming(option));
});

it.each([
  [{}, { leaseMs: 30_000, retainMs: 30 * 86_400_000, strictOnceOnly: false }],
  [{ strictOnceOnly: true }, { retainMs: Infinity, strictOnceOnly: true }],
  [
    { leaseMs: 5000, retainMs: Infinity, maxRunMs: Infinity },
    { leaseMs: 5000, retainMs: Infinity },
  ],
])("with %o the run claim is %o", async (options, claim) => {
  const { deliver, stores } = setUp(options);
  await deliver();
  expect(stores.occurrences.claim.mock.calls).toMatchObject([[claim]]);
  expect(stores.replay.claim.mock.calls).toEqual([
    [{ id: expect.any(String), owner: expect.any(String), leaseMs: 600_000, retainMs: 600_000 }],
  ]);
});
