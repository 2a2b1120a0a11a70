import { describe, expect, it, vi } from "vitest";
import { createRotatingCallbackKeyResolver } from "../../src/index.js";
import { key, setUp, stall } from "../support/receiver.js";

const ENDS = Date.UTC(2027, 0, 2);
const next = { id: "key_next", secret: "next-secret-77ad", overlapEndsAt: "2027-01-02T00:00:00.000Z" };
const resolverOf = (keys) => createRotatingCallbackKeyResolver({ keys });

it.each([next.overlapEndsAt, "2027-01-02T01:00:00+01:00\n", new Date(ENDS)])(
  "accepts the new key at once, and the old one before %j",
  (overlapEndsAt) => {
    const resolve = resolverOf({ current: key, next: { ...next, overlapEndsAt } });
    const secretsAt = (nowMs) => [key.id, next.id, "key_other"].map((id) => resolve(id, nowMs));
    expect(secretsAt(ENDS - 1)).toEqual([key.secret, next.secret, undefined]);
    expect(secretsAt(ENDS)).toEqual([undefined, next.secret, undefined]);
  },
);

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
  ...[undefined, next.secret, "2027-01-02", "2027-01-02T00:00:00", "86400", new Date(Number.NaN)].map(
    (overlapEndsAt) => ["keys.next.overlapEndsAt", { current: key, next: { ...next, overlapEndsAt } }],
  ),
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
