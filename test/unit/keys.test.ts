import { describe, expect, it, vi } from "vitest";
import { callbackKeysFromEnv, createRotatingCallbackKeyResolver } from "../../src/index.js";
import { key, setUp, stall } from "../support/receiver.js";

const ENDS = Date.UTC(2027, 0, 2);
const next = { id: "key_next", secret: "next-secret-77ad", overlapEndsAt: "2027-01-02T00:00:00.000Z" };
const resolverOf = (keys) => createRotatingCallbackKeyResolver({ keys });

it.each([
  next.overlapEndsAt,
  "2027-01-02T01:00:00+01:00\n",
  "2027-01-02 00:00:00+00",
  "2027-01-02 00:00:00.000000+00",
  "2027-01-02T00:00Z",
  "2027-01-02t00:00z",
  "2027-01-02T00:00:00+0000",
  "2027-01-02 05:30:00 +0530",
  "2027-01-01 19:00-05",
  "2027-01-02 00:00:00 UTC",
  new Date(ENDS),
  String(new Date(ENDS)),
  new Date(ENDS).toUTCString(),
])("accepts the new key at once, and the old one before %j", (overlapEndsAt) => {
  const resolve = resolverOf({ current: key, next: { ...next, overlapEndsAt } });
  const secretsAt = (nowMs) => [key.id, next.id, "key_other"].map((id) => resolve(id, nowMs));
  expect(secretsAt(ENDS - 1)).toEqual([key.secret, next.secret, undefined]);
  expect(secretsAt(ENDS)).toEqual([undefined, next.secret, undefined]);
});

it("retires the old key by the receiver's clock", async () => {
  const { deliver } = setUp({ resolveKey: resolverOf({ current: key, next }), now: () => ENDS });
  expect(await deliver({ timestamp: ENDS - 1000 })).toBe("401 unknown_key");
  expect(await deliver({ timestamp: ENDS, key: next })).toBe("200 handled");
});

it("takes the epoch as an overlap that has ended", () => {
  const resolve = resolverOf({ current: key, next: { ...next, overlapEndsAt: new Date(0) } });
  expect([resolve(key.id, ENDS), resolve(next.id, ENDS)]).toEqual([undefined, next.secret]);
});

it.each([undefined, "", " \n"])("sees no rotation in a next whose fields are all %j", (unset) => {
  const resolve = resolverOf({ current: key, next: { id: unset, secret: unset, overlapEndsAt: unset } });
  expect(resolve(key.id, ENDS)).toBe(key.secret);
});

it("trims a key id and a secret that end in a newline", async () => {
  const resolveKey = resolverOf({ current: { id: `${key.id}\n`, secret: `${key.secret}\r\n` } });
  expect(await setUp({ resolveKey }).deliver()).toBe("200 handled");
});

it.each(['"', "'"])("points at %s around a secret, without printing it", async (quote) => {
  const resolveKey = resolverOf({ current: { ...key, secret: quote + key.secret + quote } });
  const { deliver, events } = setUp({ resolveKey });
  expect(await deliver()).toBe("401 invalid_signature");
  expect(events[0].message).toContain("quotes");
  expect(JSON.stringify(events)).not.toContain(key.secret);
});

it.each([
  ["keys.current.id", undefined],
  ["keys.current.id", { current: { ...key, id: " " } }],
  ["keys.current.secret", { current: { ...key, secret: undefined } }],
  ["keys.current.secret", { current: { ...key, secret: "" } }],
  ["keys.current.secret", { current: { ...key, secret: "undefined" } }],
  ["keys.next.id", { current: key, next: { ...next, id: "" } }],
  ["keys.next.id", { current: key, next: { overlapEndsAt: new Date(ENDS) } }],
  ["keys.next.secret", { current: key, next: { ...next, secret: undefined } }],
  ...[
    undefined,
    next.secret,
    "2027-01-02",
    "2027-01-02T00:00:00",
    "2027-01-02 00:00",
    "2027-01-02 00:00 (Zurich)",
    "02/01/2027 00:00 UTC",
    "2027-13-02T00:00Z",
    "Sat Jan 02 2027 00:00:00",
    "86400",
    new Date(Number.NaN),
  ].map((overlapEndsAt) => ["keys.next.overlapEndsAt", { current: key, next: { ...next, overlapEndsAt } }]),
])("throws at once, naming %s and no value (%#)", (field, keys) => {
  expect(() => resolverOf(keys)).toThrow(`${field} must be`);
  expect(() => resolverOf(keys)).not.toThrow(/-secret-/);
});

describe("a keys function", () => {
  it("is called for each request, and not before, so that a build needs no secrets", async () => {
    const keys = vi.fn(async () => ({ current: key }));
    const { deliver, events } = setUp({ resolveKey: resolverOf(keys) });
    expect(keys).not.toHaveBeenCalled();

    keys.mockReturnValueOnce({ current: { id: key.id } });
    expect(await deliver()).toBe("503 keys_unavailable");
    expect(events[0].message).toContain("keys.current.secret");
    expect(await deliver()).toBe("200 handled");
  });

  it("that stalls gets a 503", async () => {
    const { deliver } = setUp({ resolveKey: resolverOf(stall), storeTimeoutMs: 5 });
    expect(await deliver()).toBe("503 keys_unavailable");
  });
});

describe("callbackKeysFromEnv", () => {
  const steady = { GREATWAIT_ENDPOINT_KEY_ID: key.id, GREATWAIT_ENDPOINT_SECRET: `${key.secret}\n` };
  const rotation = {
    GREATWAIT_ENDPOINT_NEXT_KEY_ID: next.id,
    GREATWAIT_ENDPOINT_NEXT_SECRET: next.secret,
    GREATWAIT_ENDPOINT_OVERLAP_ENDS_AT: "2027-01-02 00:00:00+00",
  };
  const rotating = { ...steady, ...rotation };

  it.each([
    ["fields", rotating],
    ["a get method, as Deno.env has", new Map(Object.entries(rotating))],
    ["a proxy that lists no names", new Proxy({}, { get: (_, name) => rotating[name] })],
  ])("reads a rotation from %s", (_, env) => {
    expect(callbackKeysFromEnv(env)).toEqual({
      current: key,
      next: { ...next, overlapEndsAt: new Date(ENDS) },
    });
  });

  it.each([undefined, "", "undefined"])("sees no rotation when its three variables are %j", (unset) => {
    const cleared = Object.fromEntries(Object.keys(rotation).map((name) => [name, unset]));
    expect(callbackKeysFromEnv({ ...steady, ...cleared })).toEqual({ current: key });
  });

  it.each(Object.keys(rotating))("names %s when it is missing", (name) => {
    expect(() => callbackKeysFromEnv({ ...rotating, [name]: undefined })).toThrow(`${name} must be`);
  });

  it("does not print a secret that was put in the wrong variable", () => {
    const read = () => callbackKeysFromEnv({ ...rotating, GREATWAIT_ENDPOINT_OVERLAP_ENDS_AT: next.secret });
    expect(read).toThrow("GREATWAIT_ENDPOINT_OVERLAP_ENDS_AT must be");
    expect(read).not.toThrow(next.secret);
  });

  it.each([undefined, null, "GREATWAIT_"])("refuses %j as the environment", (env) => {
    expect(() => callbackKeysFromEnv(env)).toThrow("env must be an object");
  });

  it("names the missing variable in the event, when it is called at request time", async () => {
    const { deliver, events } = setUp({ resolveKey: resolverOf(() => callbackKeysFromEnv({})) });
    expect(await deliver()).toBe("503 keys_unavailable");
    expect(events[0].message).toContain("GREATWAIT_ENDPOINT_KEY_ID");
  });
});
