import { Readable } from "node:stream";
import fc from "fast-check";
import { expect, it } from "vitest";
import { createFetchCallbackHandler, readExactCallbackBody } from "../../src/index.js";
import { requestOf, summaryOf } from "../support/fetch.js";
import { crash, redelivery, setUp, sign } from "../support/receiver.js";

const NOW = Date.UTC(2027, 0, 1);
const check = (...args) => fc.assert(fc.asyncProperty(...args), { seed: 20_260_823, numRuns: 200 });
const text = fc.string({ unit: "binary", maxLength: 40 });

const edit = fc.record({
  kind: fc.constantFrom("change", "insert", "remove"),
  place: fc.nat(),
  byte: fc.integer({ min: 1, max: 255 }),
});

function edited(original, { kind, place, byte }) {
  const bytes = [...original];
  if (kind === "insert") bytes.splice(place % (bytes.length + 1), 0, byte);
  else if (kind === "remove") bytes.splice(place % bytes.length, 1);
  else bytes[place % bytes.length] ^= byte;
  return Buffer.from(bytes);
}

it.each(["body", "callback-timestamp", "callback-delivery-id", "callback-signature"])(
  "refuses any change to a byte of the %s",
  (part) =>
    check(text, edit, async (data, change) => {
      const signed = await sign({ data, timestamp: NOW, deliveryId: "dlv_property01" });
      const forged = { ...signed, headers: { ...signed.headers } };
      if (part === "body") forged.rawBody = edited(signed.rawBody, change);
      else {
        forged.headers[part] = edited(Buffer.from(signed.headers[part]), change).toString("latin1");
        // Space around a header's value is no part of it.
        fc.pre(forged.headers[part].trim() !== signed.headers[part]);
      }
      const { send, storeCalls } = setUp({ now: () => NOW });
      expect(await send(forged)).toMatch(/^40[01] (malformed_header|stale_timestamp|invalid_signature)$/);
      expect(storeCalls()).toBe(0);
      expect(await send(signed)).toBe("200 handled");
    }),
);

it("gives the same result for any chunking", () =>
  check(
    text,
    fc.array(fc.nat(), { maxLength: 30 }),
    fc.integer({ min: -1, max: 1 }),
    async (data, cuts, spare) => {
      const signed = await sign({ data });
      const { length } = signed.rawBody;
      const ends = [...cuts.map((cut) => cut % length).sort((a, b) => a - b), length];
      const chunks = ends.map((end, index) => signed.rawBody.subarray(ends[index - 1] ?? 0, end));
      const maxBodyBytes = length + spare;

      const { receive, handler } = setUp({ maxBodyBytes });
      const response = await createFetchCallbackHandler(receive)(
        requestOf(signed, ReadableStream.from(chunks)),
      );
      const viaNode = await readExactCallbackBody(Readable.from(chunks), { maxBodyBytes }).then(
        (bytes) => [...bytes],
        ({ code }) => code,
      );
      expect([await summaryOf(response), handler.mock.calls[0]?.[0].data, viaNode]).toEqual(
        spare < 0
          ? ["413 body_too_large", undefined, "body_too_large"]
          : ["200 handled", data, [...signed.rawBody]],
      );
    },
  ));

/** The duplicate rules, stated over the whole history of successes rather than over stored facts. */
function modelAnswer(successes, delivery, strictOnceOnly, fails) {
  if (successes.some(({ acknowledged }) => acknowledged === delivery)) return "200 duplicate_delivery";
  const runs = successes.filter(({ ran }) => ran?.occurrenceId === delivery.occurrenceId);
  const covers = ({ ran }) => (delivery.asked ? ran.asked && ran.attempt >= delivery.attempt : !ran.asked);
  if (strictOnceOnly ? runs.length > 0 : runs.some(covers)) return "200 duplicate_run";
  return fails ? "500 handler_failed" : "200 handled";
}

const deliveries = fc.array(
  fc.record({
    occurrenceId: fc.constantFrom("occ_a", "occ_b"),
    asked: fc.boolean(),
    attempt: fc.integer({ min: 1, max: 4 }),
  }),
  { minLength: 1, maxLength: 10 },
);
const arrivals = fc.array(fc.record({ pick: fc.nat(), fails: fc.boolean() }), { maxLength: 30, size: "max" });

it("runs exactly what the model says, for any order of retries, replays and redeliveries", () =>
  check(deliveries, arrivals, fc.boolean(), async (pool, order, strictOnceOnly) => {
    const { deliver, handler } = setUp({ strictOnceOnly });
    const successes = [];
    for (const { pick, fails } of order) {
      const index = pick % pool.length;
      const delivery = pool[index];
      const { occurrenceId, attempt, asked } = delivery;
      const expected = modelAnswer(successes, delivery, strictOnceOnly, fails);
      handler.mockReset().mockImplementation(() => fails && crash());

      const fields = { occurrenceId, attempt, deliveryId: `dlv_${index}`, ...(asked && redelivery(attempt)) };
      expect(await deliver(fields)).toBe(expected);
      expect(handler).toHaveBeenCalledTimes(expected.includes("duplicate") ? 0 : 1);
      if (expected === "200 handled") successes.push({ acknowledged: delivery, ran: delivery });
      if (expected === "200 duplicate_run") successes.push({ acknowledged: delivery });
    }
  }));
