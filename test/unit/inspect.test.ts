import { hostname } from "node:os";
import { expect, it } from "vitest";
import { createDatabase } from "../support/backend.js";
import { fakeTime, occurrenceId, redelivery, setUp, startRun } from "../support/receiver.js";

it("follows an occurrence from unknown to finished, and never writes", async () => {
  fakeTime();
  const stores = createDatabase().connect();
  const receiver = setUp({ stores });
  expect(await stores.inspect(occurrenceId)).toEqual({
    state: "unknown",
    automaticFinished: false,
    redeliveryFinished: 0,
  });
  expect(stores.operations()).toEqual([]);

  await receiver.deliver();
  const run = await startRun(receiver, redelivery(3));
  expect(await stores.inspect(` ${occurrenceId}\n`)).toEqual({
    state: "running",
    automaticFinished: true,
    redeliveryFinished: 0,
    lease: {
      holder: `${hostname()}:${process.pid}`,
      since: new Date(),
      until: new Date(Date.now() + 30_000),
    },
  });
  run.open();
  await run.answer;
  expect(await stores.inspect(occurrenceId)).toEqual({
    state: "finished",
    automaticFinished: true,
    redeliveryFinished: 3,
  });
});

it("lists held runs oldest first, with their namespaces, up to the limit", async () => {
  const advance = fakeTime();
  const stores = createDatabase().connect();
  for (const [namespace, id] of [
    ["a:b", "occ_3"],
    [undefined, "occ_1"],
    ["c", "occ_2"],
  ]) {
    await startRun(setUp({ stores, namespace }), { occurrenceId: id });
    await advance(1000);
  }
  expect(await stores.running({ limit: 2 })).toMatchObject([
    { namespace: "a:b", occurrenceId: "occ_3" },
    { namespace: undefined, occurrenceId: "occ_1" },
  ]);
});

it("shows a lease whose owner says nothing, until it ends", async () => {
  const advance = fakeTime();
  const stores = createDatabase().connect();
  await stores.occurrences.claim({ id: "occ_1", owner: crypto.randomUUID(), leaseMs: 1000, retainMs: 1000 });
  expect(await stores.running()).toMatchObject([{ lease: { holder: "unknown", since: new Date(0) } }]);
  await advance(1000);
  expect(await stores.running()).toEqual([]);
  expect((await stores.inspect("occ_1")).state).toBe("unknown");
});

it("names a bad argument", async () => {
  const { inspect, running } = createDatabase().connect();
  await expect(inspect(undefined)).rejects.toThrow("occurrenceId must be");
  await expect(inspect("occ_1", { namespace: 7 })).rejects.toThrow("namespace must be");
  await expect(running({ limit: 0 })).rejects.toThrow("limit must be");
});
