import { describe, expect, it } from "vitest";
import { z } from "zod";
import { occurrenceId, redelivery, setUp, sign } from "../support/receiver.js";

async function deliveryOf(fields, options) {
  const { deliver, handler } = setUp(options);
  await deliver(fields);
  return handler.mock.calls[0][0];
}

it("gives the handler the envelope's fields and the signed bytes", async () => {
  const { send, handler } = setUp();
  const fields = {
    ...redelivery(3),
    data: [1, "two"],
    scheduleId: "sch_test00001",
    plannedFor: "2027-01-01T09:00:00Z",
  };
  const signed = await sign({ ...fields, deliveryId: "dlv_1", novel: true });
  await send(signed);
  const [[delivery]] = handler.mock.calls;
  expect(delivery).toMatchObject({ ...fields, occurrenceId, deliveryId: "dlv_1", completion: undefined });
  expect(delivery.envelope).toMatchObject({ ...fields, novel: true });
  expect(delivery.rawBody).toEqual(signed.rawBody);
  expect(delivery.signal.aborted).toBe(false);
});

it.each([undefined, { kind: "new" }])("gives the trigger %j as automatic", async (trigger) => {
  expect((await deliveryOf({ trigger })).trigger).toEqual({ kind: "automatic" });
});

it.each([
  [{ attempt: 4 }, {}, occurrenceId],
  [redelivery(4), {}, `${occurrenceId}:r4`],
  [redelivery(4), { namespace: "billing" }, `billing:${occurrenceId}:r4`],
  [redelivery(4), { strictOnceOnly: true }, occurrenceId],
])("for %j under %j the idempotency key is %s", async (fields, options, expected) => {
  expect((await deliveryOf(fields, options)).idempotencyKey).toBe(expected);
});

describe("a schema", () => {
  const schema = z.object({ invoice: z.string().transform(Number) });

  it("gives its output as data, and leaves the envelope alone", async () => {
    const delivery = await deliveryOf({ data: { invoice: "7" } }, { schema });
    expect([delivery.data, delivery.envelope.data]).toEqual([{ invoice: 7 }, { invoice: "7" }]);
  });

  it("may be async", async () => {
    const { deliver } = setUp({ schema: z.number().refine(async (value) => value > 0) });
    expect([await deliver({ data: 0 }), await deliver({ data: 1 })]).toEqual([
      "500 invalid_data",
      "200 handled",
    ]);
  });

  it("refuses with the path of the first issue, and releases both claims", async () => {
    const { send, handler, events } = setUp({ schema });
    const signed = await sign({ data: { invoice: 7 } });
    expect([await send(signed), await send(signed)]).toEqual(["500 invalid_data", "500 invalid_data"]);
    expect(events[0]).toMatchObject({
      message: expect.stringContaining("invoice"),
      error: [{ path: ["invoice"] }],
    });
    expect(handler).not.toHaveBeenCalled();
  });

  it("that throws text has all of it in the event", async () => {
    const validate = () => Promise.reject("database is down");
    const { deliver, events } = setUp({ schema: { "~standard": { validate } } });
    expect(await deliver()).toBe("500 invalid_data");
    expect(events[0].message).toContain("database is down");
  });

  it("is not asked about a run that finished", async () => {
    const { deliver } = setUp({ schema });
    await deliver({ data: { invoice: "7" } });
    expect(await deliver({ data: null })).toBe("200 duplicate_run");
  });
});
