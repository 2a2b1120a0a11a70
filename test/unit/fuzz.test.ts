import fc from "fast-check";
import { expect, it, vi } from "vitest";
import { CallbackError, createLambdaCallbackHandler, reportCallbackCompletion } from "../../src/index.js";
import { deferrable } from "../support/completion.js";
import { occurrenceId, setUp, sign } from "../support/receiver.js";

const settings = { seed: Number(process.env.SEED ?? 7), numRuns: Number(process.env.FUZZ_RUNS ?? 400) };
const fuzz = (...args) => fc.assert(fc.asyncProperty(...args), settings);

const text = fc.oneof(
  fc.string({ unit: "binary" }),
  fc.stringMatching(/^[\w.,:+=\- ]{0,70}$/),
  // Long runs, against patterns that might backtrack.
  fc
    .tuple(fc.constantFrom("a", "a,", "a, a", "1", " ", "v1="), fc.string())
    .map(([run, end]) => run.repeat(20_000) + end),
);
const anything = fc.oneof(
  text,
  fc.anything({ withBigInt: true, withNullPrototype: true, withTypedArray: true, maxDepth: 2 }),
);
const changes = (names, value) => fc.dictionary(fc.constantFrom(...names), value, { minKeys: 1, maxKeys: 3 });

const genuine = await sign();
const forged = { ...genuine, headers: { ...genuine.headers, "callback-signature": `v1=${"0".repeat(64)}` } };

it("refuses any headers on a forgery with a 4xx, before any store", async () => {
  const { send, storeCalls } = setUp();
  const names = Object.keys(genuine.headers).flatMap((name) => [name, name.toUpperCase()]);
  const value = fc.oneof(text, fc.array(text, { maxLength: 3 }), fc.constant(undefined));
  await fuzz(changes([...names, "get", "__proto__", "constructor"], value), async (changed) => {
    expect(await send({ ...forged, headers: { ...forged.headers, ...changed } })).toMatch(/^4/);
  });
  expect(storeCalls()).toBe(0);
});

it("accepts a signed timestamp only if it is a fresh instant", async () => {
  const now = Date.UTC(2027, 0, 1);
  const { deliver } = setUp({ now: () => now });
  const near = fc.tuple(fc.integer({ min: -400, max: 400 }), fc.integer({ min: -11, max: 11 }), fc.nat(2));
  await fuzz(near, async ([seconds, zone, form]) => {
    const at = now + seconds * 1000;
    const offset = `${zone < 0 ? "-" : "+"}${`${Math.abs(zone)}`.padStart(2, "0")}:00`;
    const timestamp = [
      `${at / 1000}`,
      `${at}`,
      new Date(at + zone * 3_600_000).toISOString().replace("Z", offset),
    ][form];
    expect(await deliver({ timestamp })).toMatch(Math.abs(seconds) <= 300 ? /^200/ : /^401 stale/);
  });
  await fuzz(text, async (timestamp) => {
    expect(await deliver({ timestamp })).toMatch(/^(400 malformed_header|401 stale_timestamp)$/);
  });
});

it("runs or refuses any signed body, and never fails on one", async () => {
  const { deliver } = setUp({ handler: (delivery) => [delivery.completion, delivery.trigger.kind] });
  const field = fc.oneof(fc.jsonValue({ maxDepth: 2 }), fc.constant({ kind: "redelivery" }), fc.nat());
  const envelope = changes(["occurrenceId", "attempt", "trigger", "completion", "data", "__proto__"], field);
  const body = fc.oneof(
    fc.uint8Array(),
    fc.json(),
    envelope.map((fields) => JSON.stringify({ occurrenceId, ...fields })),
  );
  await fuzz(body, async (rawBody) => {
    expect(await deliver({ rawBody, occurrenceId })).toMatch(
      /^(200|400 (malformed_envelope|occurrence_mismatch))/,
    );
  });
});

it("refuses any Lambda event around a forgery, before any store", async () => {
  const { receive, storeCalls } = setUp();
  const handler = createLambdaCallbackHandler(receive);
  const base = { httpMethod: "POST", headers: forged.headers, body: Buffer.from(forged.rawBody).toString() };
  const fields = ["httpMethod", "requestContext", "headers", "multiValueHeaders", "body", "isBase64Encoded"];
  const event = fc.oneof(
    anything,
    changes(fields, anything).map((changed) => ({ ...base, ...changed })),
  );
  await fuzz(event, async (input) => {
    expect((await handler(input)).statusCode).toBeGreaterThanOrEqual(400);
  });
  expect(storeCalls()).toBe(0);
});

it("reports any damaged copy of a completion, or throws invalid_completion; stores get only whole claims", async () => {
  const { deliver, handler, stores } = setUp({ handler: (delivery) => delivery.defer() });
  await deliver(deferrable());
  const copy = JSON.parse(JSON.stringify(handler.mock.calls[0][0].completion));
  const damaged = fc.oneof(
    anything,
    changes(Object.keys(copy), anything).map((changed) => ({ ...copy, ...changed })),
    changes(Object.keys(copy.claims), anything).map((changed) => ({
      ...copy,
      claims: { ...copy.claims, ...changed },
    })),
  );
  const fetch = vi.fn(async () => new Response());
  await fuzz(damaged, async (completion) => {
    const error = await reportCallbackCompletion(completion, "succeeded", { stores, fetch }).catch(
      (thrown) => thrown,
    );
    if (error) expect([error instanceof CallbackError, error.code]).toEqual([true, "invalid_completion"]);
  });

  expect(fetch).toHaveBeenCalled();
  for (const [url] of fetch.mock.calls) expect(url).toBe(copy.url);
  for (const [{ id, owner, retainMs, redeliveryAttempt }] of stores.occurrences.finish.mock.calls) {
    expect([typeof id, typeof owner, retainMs > 0, redeliveryAttempt >= 0]).toEqual([
      "string",
      "string",
      true,
      true,
    ]);
  }
});
