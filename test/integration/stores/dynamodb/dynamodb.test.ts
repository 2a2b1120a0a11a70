import { readFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { describe, expect, it } from "vitest";
import { until } from "../../support/processes.js";
import { claimOn, receiverOn, redelivery, useServer, useStores } from "../harness.js";
import { expectFixtureToOpen } from "../record/fixture.js";
import { typeErrors } from "../record/types.js";
import { entry, startDynamo } from "./backend.js";
import { refusal, useShim } from "./shim.js";

const ID = "occ_00000001";
const FIXTURE = new URL("../../../fixtures/format-v1/dynamodb.json", import.meta.url);

const server = useServer(startDynamo);

/** Stores behind a shim. `sent()` gives the requests since it was last called, as "<action> <kind of id>". */
async function shimmed(driver = "DynamoDBClient") {
  const shim = await useShim(server);
  const opened = await useStores(shim, driver);
  await opened.createEffects();
  const describeRequest = ({ action, input }) => `${action} ${(input.Item ?? input.Key)?.id.S.split(":")[0]}`;
  const sent = () => shim.requests.splice(0).map(describeRequest).sort();
  const keyOf = (id) => ({ TableName: opened.table, Key: { id: { S: id } } });
  const item = async (id) => (await opened.client.getItem(keyOf(id))).Item;
  return { ...opened, shim, sent, item, remove: (id) => opened.client.deleteItem(keyOf(id)) };
}

describe("cost", () => {
  it("sends four writes and one read for a new callback, in three round trips", async () => {
    const { stores, shim, sent } = await shimmed();
    const { sign, receive } = receiverOn(stores);
    // Each answer is held until all of its round trip's requests are in, so sending them in turn would stall.
    const lastOfRoundTrip = [1, 3, 3, 5, 5];
    sent();
    shim.intercept = async (_, forward) => {
      const needed = lastOfRoundTrip[shim.requests.length - 1];
      await until("the rest of the round trip", () => shim.requests.length >= needed);
      return forward();
    };
    const request = await sign(ID);
    expect(await receive(request)).toMatchObject({ status: 200 });
    // A write unit covers 1 KB.
    for (const { input } of shim.requests) expect(JSON.stringify(input.Item ?? {}).length).toBeLessThan(1024);
    expect(sent()).toEqual([
      "GetItem commit",
      "PutItem delivery",
      "PutItem delivery",
      "PutItem run",
      "PutItem run",
    ]);

    shim.intercept = (_, forward) => forward();
    await receive(request);
    expect(sent()).toEqual(["PutItem delivery"]);
  });

  it("sends three writes and one read for a retry of finished work, in three round trips", async () => {
    const { stores, shim, sent } = await shimmed();
    const { deliver } = receiverOn(stores);
    await deliver(ID);
    const lastOfRoundTrip = [1, 3, 3, 4];
    sent();
    shim.intercept = async (_, forward) => {
      const needed = lastOfRoundTrip[shim.requests.length - 1];
      await until("the rest of the round trip", () => shim.requests.length >= needed);
      return forward();
    };
    expect(await deliver(ID)).toBe("duplicate_run");
    expect(sent()).toEqual(["GetItem commit", "PutItem delivery", "PutItem delivery", "PutItem run"]);
  });

  it("inspects with three consistent reads", async () => {
    const { stores, shim, sent } = await shimmed();
    sent();
    await stores.inspect(ID);
    expect(shim.requests.every(({ input }) => input.ConsistentRead)).toBe(true);
    expect(sent()).toEqual(["GetItem commit", "GetItem run", "GetItem run"]);
  });

  it("lists held runs from an index that holds nothing else", async () => {
    const { stores, client, table, shim } = await shimmed();
    await receiverOn(stores).deliver("occ_finished");
    await stores.occurrences.claim(claimOn("occ_dead", { owner: "1767500000000@web-0:9@c", leaseMs: 1 }));
    await stores.occurrences.claim(claimOn("occ_newer", { owner: "1767500000002@web-2:2@b" }));
    await stores.occurrences.claim(claimOn("occ_older", { owner: "1767500000001@web-1:1@a" }));
    await stores.occurrences.claim(claimOn("occ_other.doubt", { owner: "doubt" }));
    await stores.replay.claim(claimOn("dlv_held"));

    shim.requests.length = 0;
    expect(await stores.running()).toMatchObject([
      { occurrenceId: "occ_older" },
      { occurrenceId: "occ_newer" },
    ]);
    expect(await stores.running({ limit: 1 })).toMatchObject([{ lease: { holder: "web-1:1" } }]);
    expect(new Set(shim.requests.map(({ input }) => input.IndexName))).toEqual(new Set(["held_v1"]));
    expect(await client.scan({ TableName: table, IndexName: "held_v1" })).toMatchObject({ Count: 3 });
  });
});

describe("faults", () => {
  it("retries a write that collided with a transaction", async () => {
    const { stores, shim } = await shimmed();
    let writes = 0;
    shim.intercept = ({ action }, forward) =>
      action === "PutItem" && writes++ % 3 < 2 ? refusal("TransactionConflictException") : forward();
    const { deliver } = receiverOn(stores);
    expect([await deliver(ID), await deliver(ID)]).toEqual(["handled", "duplicate_run"]);
  });

  it("gives up on collisions that never end", async () => {
    const { stores, shim } = await shimmed();
    shim.intercept = ({ action }, forward) =>
      action === "PutItem" ? refusal("TransactionConflictException") : forward();
    await expect(stores.occurrences.claim(claimOn(ID))).rejects.toThrow("Gave up");
  });

  it("runs once when the SDK resends writes whose replies were lost", async () => {
    const { stores, shim } = await shimmed();
    const written = new Set();
    let lost = 0;
    shim.intercept = async ({ action, input }, forward) => {
      const answer = await forward();
      const step = `${input.Item?.id.S} ${input.Item?.automaticFinished.BOOL}`;
      if (action !== "PutItem" || written.has(step)) return answer;
      written.add(step);
      lost++;
    };
    const { deliver, runs } = receiverOn(stores);
    expect(await deliver(ID)).toBe("handled");
    expect([lost, runs]).toEqual([4, [ID]]);
    expect(await stores.inspect(ID)).toMatchObject({ state: "finished" });
  });

  it("answers 503 when the table is missing", async () => {
    const { client } = await shimmed();
    const { deliver, runs } = receiverOn(entry.createDynamoCallbackStores({ client, table: "missing" }));
    expect([await deliver(ID), runs]).toEqual(["store_unavailable", []]);
  });

  it("refuses bad options by name", async () => {
    const { client } = await shimmed();
    const creating = (options) => () => entry.createDynamoCallbackStores(options);
    expect(creating({ client: { createSet() {} }, table: "claims" })).toThrow("not a client of version 2");
    expect(creating({ table: "claims" })).toThrow("client must be");
    expect(creating({ client })).toThrow("table must be");
    expect(creating({ client, table: "arn:aws:dynamodb:us-east-1:123456789012:table/claims" })).not.toThrow();
  });
});

describe("stored format", () => {
  const items = JSON.parse(readFileSync(FIXTURE, "utf8"));

  it("opens version 1", async () => {
    const { stores, client, table } = await shimmed();
    for (const Item of items) await client.putItem({ TableName: table, Item });
    await expectFixtureToOpen(stores);
  });

  it("writes version 1, with a time to live five minutes after the record expires", async () => {
    const { stores, client, table, item } = await shimmed();
    await client.updateTimeToLive(entry.dynamoCallbackTimeToLive({ table }));
    const { TimeToLiveDescription } = await client.describeTimeToLive({ TableName: table });
    expect(TimeToLiveDescription).toEqual({ TimeToLiveStatus: "ENABLED", AttributeName: "expiresAt" });

    const held = items.find(({ id }) => id.S === "run:occ_held");
    await stores.occurrences.claim(claimOn("occ_held", { owner: held.owner.S }));
    const written = await item("run:occ_held");
    const expiresAt = { N: `${Math.ceil(written.leaseUntil.N / 1000) + 300}` };
    expect(written).toEqual({ ...held, leaseUntil: written.leaseUntil, expiresAt });
  });
});

describe.each(["DynamoDBClient", "DynamoDBDocumentClient"])("transactions through %s", (driver) => {
  it("commits each run once, and cancels a second transaction", async () => {
    const { stores, send, effects } = await shimmed(driver);
    const failures = [];
    const { deliver } = receiverOn(stores, {
      async handler(delivery) {
        await send(delivery, ID);
        await send(delivery, ID).catch(({ name }) => failures.push(name));
      },
    });
    const codes = [await deliver(ID, redelivery(9)), await deliver(ID), await deliver(ID, redelivery(10))];
    expect(codes).toEqual(["handled", "handled", "handled"]);
    expect(failures).toEqual(Array(3).fill("TransactionCanceledException"));
    expect(await effects()).toHaveLength(3);
  });

  it("answers 500 when the transaction is cancelled and the handler swallows that", async () => {
    const { stores, send, effects, shim } = await shimmed(driver);
    const { deliver } = receiverOn(stores, { handler: (delivery) => send(delivery, ID).catch(() => {}) });
    const CancellationReasons = [{ Code: "TransactionConflict" }, { Code: "None" }];
    shim.intercept = ({ action }, forward) =>
      action === "TransactWriteItems"
        ? refusal("TransactionCanceledException", { CancellationReasons })
        : forward();
    expect(await deliver(ID)).toBe("handler_failed");

    shim.intercept = (_, forward) => forward();
    expect(await deliver(ID)).toBe("handled");
    expect(await effects()).toEqual([ID]);
  });
});

describe("finishItem", () => {
  it("answers 500 when the entry is never sent", async () => {
    const { stores } = await shimmed();
    const { deliver, runs } = receiverOn(stores, { handler: (delivery) => void stores.finishItem(delivery) });
    expect([await deliver(ID), await deliver(ID)]).toEqual(["handler_failed", "handler_failed"]);
    expect(runs).toHaveLength(2);
  });

  it("answers 200 when a second transaction's cancellation leaves the handler", async () => {
    const { stores, send, effects } = await shimmed();
    const twice = (delivery) => send(delivery, ID).then(() => send(delivery, ID));
    const { sign, receive } = receiverOn(stores, { handler: twice });
    expect(await receive(await sign(ID))).toMatchObject({ status: 200 });
    expect(await effects()).toEqual([ID]);
  });

  it("adds two reads to a callback, which confirm the commit", async () => {
    const { stores, send, sent } = await shimmed();
    sent();
    await receiverOn(stores, { handler: (delivery) => send(delivery, ID) }).deliver(ID);
    const actions = sent().map((request) => request.split(" ")[0]);
    expect(actions).toEqual([...Array(3).fill("GetItem"), ...Array(4).fill("PutItem"), "TransactWriteItems"]);
  });

  it("under strictOnceOnly, cancels a slow run's transaction after any other has committed", async () => {
    const { stores, send, effects } = await shimmed();
    let slow: unknown;
    const failing = receiverOn(stores, {
      strictOnceOnly: true,
      handler(delivery) {
        slow = delivery;
        throw new Error("Timed out.");
      },
    });
    await failing.deliver(ID);
    const working = receiverOn(stores, { strictOnceOnly: true, handler: (delivery) => send(delivery, ID) });
    expect(await working.deliver(ID, redelivery(2))).toBe("handled");
    await expect(send(slow, ID)).rejects.toMatchObject({ name: "TransactionCanceledException" });
    expect(await effects()).toEqual([ID]);
  });

  it("is honoured when the run's own item is gone, and no later run shortens its retention", async () => {
    const { stores, send, remove } = await shimmed();
    const handler = (delivery) => send(delivery, ID);
    const { deliver } = receiverOn(stores, { handler, retainMs: Infinity });
    await deliver(ID);
    await remove(`run:${ID}`);
    expect(await deliver(ID)).toBe("duplicate_run");
    expect(await stores.inspect(ID)).toMatchObject({ state: "finished" });

    await remove(`run:${ID}`);
    expect(await deliver(ID, redelivery(2))).toBe("handled");
    // As if that transaction had had a retention that is now over.
    await remove(`commit:run:${ID}`);
    expect(await deliver(ID)).toBe("duplicate_run");
  });

  it("is seen by a claim when it commits while that claim is under way", async () => {
    const { stores, shim, client, table } = await shimmed();
    await stores.occurrences.claim(claimOn("occ_committed", { leaseMs: 1 }));
    await sleep(5);
    const Item = JSON.parse(readFileSync(FIXTURE, "utf8")).at(-1);
    let committed: Promise<unknown> | undefined;
    shim.intercept = async ({ action }, forward) => {
      const answer = await forward();
      if (action === "GetItem") committed ??= client.putItem({ TableName: table, Item });
      if (action === "GetItem") await committed;
      return answer;
    };
    expect(await stores.occurrences.claim(claimOn("occ_committed"))).toBe("finished");
  });
});

it("has types that accept the real objects with no cast", () => {
  expect(typeErrors(join(import.meta.dirname, "program.ts"))).toBe("");
});
