import { createHmac } from "node:crypto";
import { runInNewContext } from "node:vm";
import { describe, expect, it, vi } from "vitest";
import { key, occurrenceId, redelivery, setUp, sign, signSized } from "../support/receiver.js";

const NOW = Date.UTC(2027, 0, 1);
const FIVE = ["timestamp", "delivery-id", "occurrence-id", "key-id", "signature"].map(
  (name) => `callback-${name}`,
);

/** The answer to a delivery with some headers replaced. A refusal must have reached no store or handler. */
async function answerTo(fields, headers = {}, request = {}) {
  const { send, storeCalls, handler, events } = setUp({ now: () => NOW });
  const signed = await sign({ timestamp: NOW, ...fields });
  const answer = await send({ ...signed, headers: { ...signed.headers, ...headers }, ...request });
  if (answer !== "200 handled") expect([storeCalls(), handler.mock.calls.length]).toEqual([0, 0]);
  return { answer, message: events[0].message };
}
const expectAnswer = (...args) => expect(answerTo(...args).then(({ answer }) => answer)).resolves;

it.each(["POSTS", "REPOST"])("refuses the method %s", (method) =>
  expectAnswer({}, {}, { method }).toBe("405 method_not_allowed"),
);

describe("the body", () => {
  it.each([{ parsed: true }, "{}", null, undefined, [123, 125], new Uint16Array(1), () => "{}"])(
    "is never made from %o",
    (rawBody) => expectAnswer({}, {}, { rawBody }).toBe("500 body_already_read"),
  );

  it.each([
    ["an ArrayBuffer", (bytes) => bytes.slice().buffer],
    ["a view into a larger buffer", (bytes) => Buffer.concat([bytes, bytes]).subarray(bytes.length)],
    ["bytes of another realm", (bytes) => runInNewContext("Uint8Array").from(bytes)],
    ["a function", (bytes) => async (limit) => limit === 69_632 && bytes],
  ])("may be %s", async (_, form) => {
    const { rawBody, headers } = await sign();
    expect(await setUp().send({ rawBody: form(rawBody), headers })).toBe("200 handled");
  });

  it("is held to the limit even if its reader ignores it", async () => {
    const { rawBody, headers } = await signSized(1001);
    const { send } = setUp({ maxBodyBytes: 1000 });
    expect(await send({ rawBody: () => rawBody, headers })).toBe("413 body_too_large");
  });
});

describe("the headers", () => {
  it.each([
    ["Application/JSON; charset=utf-8", "200 handled"],
    ["application/json ; charset=utf-8", "200 handled"],
    ["application/jsonp", "415 unsupported_media_type"],
    ["text/plain; x=application/json", "415 unsupported_media_type"],
    [undefined, "415 unsupported_media_type"],
  ])("content type %s gets %s", (type, answer) => expectAnswer({}, { "content-type": type }).toBe(answer));

  it.each([
    [
      "upper case",
      (entries) => Object.fromEntries(entries.map(([name, text]) => [name.toUpperCase(), text])),
    ],
    ["lists", (entries) => Object.fromEntries(entries.map(([name, text]) => [name, [text]]))],
    ["padded", (entries) => Object.fromEntries(entries.map(([name, text]) => [name, ` ${text}\t`]))],
    [
      "repeated in another letter case",
      (entries) =>
        Object.fromEntries([...entries, ...entries.map(([name, text]) => [name.toUpperCase(), text])]),
    ],
    [
      "unset in another letter case",
      (entries) =>
        Object.fromEntries([...entries, ...entries.map(([name]) => [name.toUpperCase(), undefined])]),
    ],
    [
      "lists with identical repeats",
      (entries) => Object.fromEntries(entries.map(([name, text]) => [name, [text, text, text]])),
    ],
    ["a Headers", (entries) => new Headers(entries)],
    ["a Headers with identical repeats", (entries) => new Headers([...entries, ...entries])],
  ])("may be %s", async (_, form) => {
    const { rawBody, headers } = await sign();
    expect(await setUp().send({ rawBody, headers: form(Object.entries(headers)) })).toBe("200 handled");
  });

  describe.each(FIVE)("%s", (name) => {
    it("is named when missing", async () => {
      expect(await answerTo({}, { [name]: undefined })).toEqual({
        answer: "400 malformed_header",
        message: expect.stringContaining(name),
      });
    });

    it("is refused when missing from a Headers", async () => {
      const headers = new Headers((await sign()).headers);
      headers.delete(name);
      await expectAnswer({}, {}, { headers }).toBe("400 malformed_header");
    });

    it("is refused when sent twice with different values", async () => {
      const other = { key: { id: "key_other", secret: "other" }, occurrenceId: "occ_other", timestamp: 1000 };
      const [first, second] = [(await sign()).headers[name], (await sign(other)).headers[name]];
      await expectAnswer({}, { [name]: [first, second] }).toBe("400 malformed_header");
      await expectAnswer({}, { [name.toUpperCase()]: second }).toBe("400 malformed_header");
    });
  });

  it.each([
    "v1=",
    `v1=${"a".repeat(63)}`,
    `v1=${"a".repeat(65)}`,
    `v1=${"A".repeat(64)}`,
    `v1=${"é".repeat(64)}`,
    `xv1=${"a".repeat(64)}`,
    `v2=${"a".repeat(64)}`,
    "a".repeat(64),
  ])("signature %s is malformed", (text) =>
    expectAnswer({}, { "callback-signature": text }).toBe("400 malformed_header"),
  );

  it.each(["k".repeat(201), "key one", "key,one", "monkey,key", "key,keys", "kéy"])(
    "key id %# is malformed",
    (id) => expectAnswer({}, { "callback-key-id": id }).toBe("400 malformed_header"),
  );

  it.each([
    ["d".repeat(200), "200 handled"],
    ["d".repeat(201), "400 malformed_header"],
    ["dlv.1", "400 malformed_header"],
    ["dlv:1", "400 malformed_header"],
  ])("id %#", async (id, answer) => {
    await expectAnswer({ deliveryId: id }).toBe(answer);
    await expectAnswer({ occurrenceId: id }).toBe(answer);
  });
});

describe("the timestamp", () => {
  it.each([300, -300])("may be %i s off", (seconds) =>
    expectAnswer({ timestamp: NOW + seconds * 1000 }).toBe("200 handled"),
  );

  it.each([301, -301])("is stale %i s off, and the event says by how much", async (seconds) => {
    expect(await answerTo({ timestamp: NOW + seconds * 1000 })).toEqual({
      answer: "401 stale_timestamp",
      message: expect.stringContaining("301 s"),
    });
  });

  it.each([`${NOW}`, "2027-01-01T00:00:00Z", "2027-01-01T01:00:00.123+01:00"])("may be %s", (timestamp) =>
    expectAnswer({ timestamp }).toBe("200 handled"),
  );

  it.each([
    "1e9",
    "0x10",
    "-1",
    "12abc",
    "",
    "1798761600.0",
    "2027-01-01T00:00:00",
    "2027-13-01T00:00:00Z",
    "+002027-01-01T00:00:00Z",
    "2027-01-01T00:00:00Z\0",
  ])("%j is malformed", (timestamp) => expectAnswer({ timestamp }).toBe("400 malformed_header"));

  it("is stale, not malformed, at the epoch", () =>
    expectAnswer({ timestamp: "0" }).toBe("401 stale_timestamp"));

  it("is stale if the clock is broken", async () => {
    expect(await setUp({ now: () => Number.NaN }).deliver()).toBe("401 stale_timestamp");
  });

  it("is checked before the key is looked up", async () => {
    const resolveKey = vi.fn();
    expect(await setUp({ resolveKey }).deliver({ timestamp: 1000 })).toBe("401 stale_timestamp");
    expect(resolveKey).not.toHaveBeenCalled();
  });
});

describe("the signature", () => {
  it.each(["__proto__", "constructor", "toString", "key_other"])("has no key %s", async (id) => {
    await expectAnswer({}, { "callback-key-id": id }).toBe("401 unknown_key");
    const { deliver } = setUp({ resolveKey: (keyId) => ({ [key.id]: key.secret })[keyId] });
    expect(await deliver({ key: { ...key, id } })).toBe("401 unknown_key");
  });

  it("is checked under each key's own secret, however many keys there are", async () => {
    const { deliver } = setUp({ resolveKey: (id) => `secret-of-${id}` });
    for (const index of [...Array(120).keys(), 0]) {
      const signer = { id: `key_${index}`, secret: `secret-of-key_${index}` };
      expect(await deliver({ key: signer })).toMatch(/^200 /);
    }
    expect(await deliver({ key: { id: "key_1", secret: "secret-of-key_0" } })).toBe("401 invalid_signature");
  });

  it("is checked before the body is parsed", () =>
    expectAnswer({ key: { ...key, secret: "guess" }, rawBody: "not JSON" }).toBe("401 invalid_signature"));

  it.each([undefined, null, "", " \n", "undefined", "null", 0, true, {}, [key.secret]])(
    "never matches when the resolver gives %j",
    async (resolved) => {
      const { send } = setUp({ resolveKey: () => resolved });
      const { rawBody, headers } = await sign();
      for (const secret of ["", "undefined", String(resolved)]) {
        const prefix = `${headers["callback-timestamp"]}.${headers["callback-delivery-id"]}.`;
        const hex = createHmac("sha256", secret).update(prefix).update(rawBody).digest("hex");
        headers["callback-signature"] = `v1=${hex}`;
        expect(await send({ rawBody, headers })).toBe("401 unknown_key");
      }
    },
  );
});

describe("the envelope", () => {
  it.each(["", "not JSON", "null", "[]", '"text"', "7", "{}", '{"occurrenceId":7}'])(
    "%j is malformed, and the event mentions bare JSON",
    async (rawBody) => {
      expect(await answerTo({ rawBody })).toEqual({
        answer: "400 malformed_envelope",
        message: expect.stringContaining("bare JSON"),
      });
    },
  );

  it.each([0, -1, 1.5, "2", null, 2 ** 53])("of a redelivery with attempt %j is malformed", (attempt) =>
    expectAnswer(redelivery(attempt)).toBe("400 malformed_envelope"),
  );

  it.each([
    { version: "2099-01-01", type: "other", novel: true },
    { attempt: "first", trigger: null, completion: 7, data: null },
    { rawBody: JSON.stringify({ occurrenceId }) },
  ])("%j is usable", (fields) => expectAnswer(fields).toBe("200 handled"));

  it("must have the header's occurrence id, letter case included", () =>
    expectAnswer({}, { "callback-occurrence-id": occurrenceId.toUpperCase() }).toBe(
      "400 occurrence_mismatch",
    ));
});
