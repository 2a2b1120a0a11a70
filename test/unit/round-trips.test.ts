import { expect, it, vi } from "vitest";
import { createDatabase } from "../support/backend.js";
import { crash, occurrenceId, setUp, sign, startRun } from "../support/receiver.js";

it("a new callback takes two calls to a backend, and a replay or a retry one", async () => {
  const stores = createDatabase().connect();
  const { send, deliver } = setUp({ stores });
  const signed = await sign();
  expect(await send(signed)).toBe("200 handled");
  expect(stores.operations()).toEqual(["claim", "finish"]);
  expect(await send(signed)).toBe("200 duplicate_delivery");
  expect(await deliver()).toBe("200 duplicate_run");
  expect(stores.operations()).toEqual(["claim", "finish", "claim", "claim"]);
});

it("a failure takes two, and its replay runs", async () => {
  const stores = createDatabase().connect();
  const { send, handler } = setUp({ stores });
  handler.mockImplementationOnce(crash);
  const signed = await sign();
  expect(await send(signed)).toBe("500 handler_failed");
  expect(stores.operations()).toEqual(["claim", "release"]);
  expect(await send(signed)).toBe("200 handled");
});

it("a delivery that met a busy run is not held, and one that met a finished run is recorded", async () => {
  const receiver = setUp({ stores: createDatabase().connect() });
  const run = await startRun(receiver);
  const retry = await sign();
  expect(await receiver.send(retry)).toBe("503 in_progress");
  run.open();
  await run.answer;
  expect(await receiver.send(retry)).toBe("200 duplicate_run");
  expect(await receiver.send(retry)).toBe("200 duplicate_delivery");
});

it("a refused delivery leaves the run untouched", async () => {
  const stores = createDatabase().connect();
  const { deliver } = setUp({ stores });
  await stores.replay.claim({ id: "dlv_held", owner: "other", leaseMs: 60_000, retainMs: 60_000 });
  expect(await deliver({ deliveryId: "dlv_held" })).toBe("503 in_progress");
  expect((await stores.inspect(occurrenceId)).state).toBe("unknown");
});

it("stores of two backends each get their own calls", async () => {
  const [first, second] = [createDatabase().connect(), createDatabase().connect()];
  await setUp({ stores: { ...first, replay: second.replay } }).deliver();
  const idsOf = (stores) => stores.backend.apply.mock.calls.map(([call]) => call.id.split(":")[0]);
  expect(idsOf(first)).toEqual(["run", "run"]);
  expect(idsOf(second)).toEqual(["delivery", "delivery"]);
});

it("a method that is wrapped, even later, is not bypassed, and gets a plain UUID as owner", async () => {
  const stores = createDatabase().connect();
  const { deliver } = setUp({ stores });
  const finish = vi.spyOn(stores.occurrences, "finish");
  await deliver();
  expect(finish.mock.calls).toMatchObject([
    [{ id: occurrenceId, owner: expect.stringMatching(/^[\da-f-]{36}$/) }],
  ]);
});
