import { describe, expect, it, vi } from "vitest";
import { createDatabase } from "../support/backend.js";
import { fakeTime, gate, hurry, redelivery, setUp, sign } from "../support/receiver.js";

/** Two processes on one database, which goes away as the first one's handler ends. */
async function afterOutageBegan(options, request) {
  const advance = fakeTime();
  const database = createDatabase();
  const here = setUp({ stores: database.connect(), ...options });
  const elsewhere = setUp({ stores: database.connect(), ...options });
  here.handler.mockImplementationOnce(() => void Object.assign(database, { away: true }));
  const signed = await sign();
  const sentAt = Date.now();
  const answer = await hurry(here.send({ ...signed, ...request }));
  return { advance, database, here, elsewhere, answer, heldMs: Date.now() - sentAt };
}

it("answers 200 after about three seconds, with one event", async () => {
  const { answer, heldMs, here, advance } = await afterOutageBegan();
  expect(answer).toBe("200 handled");
  expect(heldMs).toBeLessThanOrEqual(3200);
  await advance(300_000);
  expect(here.codes()).toEqual(["finish_failed", "handled"]);
});

describe.each([5000, 300_000])("after an outage of %i ms", (outageMs) => {
  it.each([
    ["a retry", {}],
    ["a strict redelivery", redelivery(2)],
  ])("%s does not run in another process", async (_, fields) => {
    const { advance, database, elsewhere } = await afterOutageBegan({ strictOnceOnly: true });
    await advance(outageMs);
    database.away = false;
    await advance(500);
    expect(await elsewhere.deliver(fields)).toBe("200 duplicate_run");
    expect(vi.getTimerCount()).toBe(0);
  });
});

it("answers duplicates itself meanwhile, but not a redelivery that should run", async () => {
  const { here } = await afterOutageBegan();
  expect(await here.deliver()).toBe("200 duplicate_run");
  expect(await hurry(here.deliver(redelivery(2)))).toBe("503 store_unavailable");
  expect(here.handler).toHaveBeenCalledOnce();
});

it("keeps the lease, past maxRunMs too, while only the finish fails", async () => {
  const advance = fakeTime();
  const database = createDatabase();
  const stores = database.connect();
  const apply = stores.backend.apply.getMockImplementation();
  stores.backend.apply.mockImplementation((call) =>
    call.operation === "finish" ? Promise.reject("full") : apply(call),
  );
  await hurry(setUp({ stores, maxRunMs: 60_000 }).deliver());
  await advance(600_000);
  expect(await setUp({ stores: database.connect() }).deliver()).toBe("503 in_progress");
});

it("is covered by drain() and by waitUntil until it lands", async () => {
  const ended = vi.fn();
  const waitUntil = (work) => work.then(ended);
  const { advance, database, here } = await afterOutageBegan({}, { waitUntil });
  const draining = here.receive.drain().then(ended);
  await advance(60_000);
  expect(ended).not.toHaveBeenCalled();
  database.away = false;
  await hurry(draining);
  expect(ended).toHaveBeenCalledTimes(2);
});

it("starts no more work once 10,000 finishes are stuck, and forgets none of them", async () => {
  const database = createDatabase();
  const { work, open } = gate();
  const stores = database.connect();
  const { send, deliver, handler, events, receive } = setUp({ stores, handler: work });
  const burst = await Promise.all(
    Array.from({ length: 10_000 }, (_, index) => sign({ occurrenceId: `occ_${index}` })),
  );
  for (const signed of burst) send(signed);
  while (handler.mock.calls.length < burst.length) await new Promise(setImmediate);
  database.away = true;
  open();
  await new Promise(setImmediate);
  database.away = false;

  expect(await deliver()).toBe("503 store_unavailable");
  expect(events[0].message).toContain("Too much work is unrecorded");
  await receive.drain();
  expect(await stores.running()).toEqual([]);
  expect((await stores.inspect("occ_9999")).state).toBe("finished");
  expect(await deliver()).toBe("200 handled");
}, 60_000);
