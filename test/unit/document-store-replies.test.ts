// Whatever a client returns or throws, short of the exact reply, no handler runs and no 200 is given.
import fc from "fast-check";
import { describe, expect, it } from "vitest";
import { dynamoBackend } from "../../src/stores/dynamodb/backend.js";
import { checkedResponse } from "../../src/stores/dynamodb/client.js";
import { createMongoCallbackStores } from "../../src/stores/mongodb/index.js";
import { createCallbackStores } from "../../src/stores/record/index.js";
import { storesOn } from "../../src/stores/shared/stores.js";
import { setUp } from "../support/receiver.js";

const RUNS = { seed: 1, numRuns: 120 };
const FOREVER = 4102444800000;
const FINISHED = { automaticFinished: true, redeliveryFinished: 0, retainUntil: FOREVER, leaseUntil: 0 };

const LOOK_ALIKES = [
  undefined,
  null,
  "",
  "true",
  "1",
  "OK",
  "finished",
  "undefined",
  -1,
  0.5,
  1n,
  NaN,
  [],
  {},
];
const JUNK = fc.oneof(fc.constantFrom(...LOOK_ALIKES, true, 1), fc.anything());

/** The path to every value inside a reply, the reply itself included. */
function pathsIn(value, path = []) {
  const entries = typeof value === "object" ? Object.entries(value) : [];
  return [path, ...entries.flatMap(([name, inner]) => pathsIn(inner, [...path, name]))];
}

/** A copy of the reply with one value replaced by a look-alike of another type. */
function spoil(reply, { place, replacement }) {
  const holder = { reply: structuredClone(reply) };
  const paths = pathsIn(reply);
  const path = ["reply", ...paths[place % paths.length]];
  const parent = path.slice(0, -1).reduce((value, name) => value[name], holder);
  const name = path.at(-1);
  const sameKind = typeof replacement === typeof parent[name];
  parent[name] = sameKind || replacement === undefined ? null : replacement;
  return holder.reply;
}

const SPOILING = fc.record({ place: fc.nat(), replacement: fc.constantFrom(...LOOK_ALIKES, true, 1) });

function throwing(value) {
  throw value;
}

const mongoOn = (command) =>
  createMongoCallbackStores({ database: { databaseName: "test", command }, createIndexes: false });
const dynamoOn = (send) =>
  storesOn(dynamoBackend(async (...args) => checkedResponse(await send(...args)), "claims"));
const OK = { $metadata: { httpStatusCode: 200 } };

// `on(answer)` builds stores whose client always gives `answer()`. The other two build stores whose client
// says "claimed" or "finished" correctly, but for what `change` does to its replies.
const STORES = {
  "read and swap": {
    on: (answer) =>
      createCallbackStores({ read: answer, swap: () => (answer() === true ? "true" : answer()) }),
    claimed: (change) => createCallbackStores({ read: () => "", swap: () => change(true) }),
    finished: (change) =>
      createCallbackStores({
        read: () => JSON.stringify(change(FINISHED), (_, value) => (typeof value === "bigint" ? "1" : value)),
        swap: () => false,
      }),
  },
  MongoDB: {
    on: (answer) => mongoOn(async () => answer()),
    claimed: (change) =>
      mongoOn(async ({ updates }) => {
        if (!updates) return { ok: 1, cursor: { firstBatch: [] } };
        return change({ ok: 1, n: updates.length, upserted: updates.map(({ q }) => q) });
      }),
    finished: (change) =>
      mongoOn(async ({ updates, pipeline }) => {
        if (updates) return { ok: 1, n: updates.length };
        const found = [{ _id: pipeline[0].$match._id.$in[0], ...FINISHED }];
        return change({ ok: 1, cursor: { firstBatch: [{ now: Date.now(), found }] } });
      }),
  },
  DynamoDB: {
    on: (answer) => dynamoOn(answer),
    claimed: (change) => dynamoOn(() => change(OK)),
    finished: (change) =>
      dynamoOn((_, input) => {
        const Item = {
          id: input.Item.id,
          automaticFinished: { BOOL: true },
          redeliveryFinished: { N: "0" },
          retainUntil: { N: `${FOREVER}` },
          leaseUntil: { N: "0" },
        };
        throw change({ name: "ConditionalCheckFailedException", Item });
      }),
  },
};

async function expectNothingToRun(stores) {
  const { deliver, handler } = setUp({ stores, storeTimeoutMs: 20 });
  expect(await deliver()).toMatch(/^503/);
  expect(handler).not.toHaveBeenCalled();
}

describe.each(Object.entries(STORES))("%s", (_, { on, claimed, finished }) => {
  it("accepts the exact replies", async () => {
    const unchanged = (reply) => reply;
    expect(await setUp({ stores: claimed(unchanged) }).deliver()).toBe("200 handled");
    expect(await setUp({ stores: finished(unchanged) }).deliver()).toBe("200 duplicate_delivery");
  });

  it("runs nothing whatever the client returns", () =>
    fc.assert(
      fc.asyncProperty(JUNK, (junk) => expectNothingToRun(on(() => junk))),
      RUNS,
    ));

  it("runs nothing whatever the client throws", () =>
    fc.assert(
      fc.asyncProperty(JUNK, (junk) => expectNothingToRun(on(() => throwing(junk)))),
      RUNS,
    ));

  it.each(Object.entries({ claimed, finished }))(
    'refuses a reply of "%s" with any part spoiled',
    (_, storesWith) =>
      fc.assert(
        fc.asyncProperty(SPOILING, (spoiling) =>
          expectNothingToRun(storesWith((reply) => spoil(reply, spoiling))),
        ),
        RUNS,
      ),
  );
});
