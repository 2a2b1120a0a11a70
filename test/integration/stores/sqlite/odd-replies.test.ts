// Whatever a SQLite driver or D1 gives or throws for a claim, short of the exact reply, nothing runs or succeeds.
import fc from "fast-check";
import { expect, it } from "vitest";
import { createD1CallbackStores } from "../../../../dist/d1.js";
import { createSqliteCallbackStores, sqliteCallbackSchema } from "../../../../dist/sqlite.js";
import { claimOn, receiverOn } from "../harness.js";

const { DatabaseSync } = process.getBuiltinModule("node:sqlite");

const isInteger = (value) => typeof value === "bigint" || Number.isInteger(value);
const junk = fc.oneof(
  fc.constantFrom(undefined, null, true, "1", "claimed", "finished", [], [{}], [[]], [null], { changes: 1 }),
  fc.anything({ withBigInt: true, withSparseArray: true }),
);
// An array that starts with a number could be a true row, from a driver that gives rows as arrays.
const oddValue = junk.filter((value) => !["number", "bigint"].includes(typeof value?.[0]?.[0]));
const oddField = junk.filter((value) => !isInteger(value));

/** Each turns a statement's rows into what the driver gives instead. */
const spoiler = fc.oneof(
  oddValue.map((value) => () => value),
  junk.map((value) => () => {
    throw value;
  }),
  fc.constant((rows) => Promise.resolve(rows)),
  fc.constant((rows) => JSON.stringify(rows)),
  fc.constant((rows) => ({ rows })),
  fc.tuple(fc.nat(), oddField).map(([place, value]) => (rows) => {
    // A row with no lease may have any owner.
    const columns = Object.keys(rows[0] ?? { id: "" }).filter((column) => column !== "owner");
    return [{ ...rows[0], [columns[place % columns.length]]: value }];
  }),
);

const ADAPTERS = {
  SQLite: (database, rowsOf) =>
    createSqliteCallbackStores({
      database: {
        exec: (sql) => database.exec(sql),
        prepare: (sql) => ({ all: (...values) => rowsOf(database.prepare(sql).all(...values)) }),
      },
    }),

  D1(database, rowsOf) {
    const statement = (sql, values) => ({ sql, values, bind: (...bound) => statement(sql, bound) });
    function run({ sql, values }) {
      const inOrder = [];
      const plain = sql.replace(/\?(\d+)/g, (_, place) => {
        inOrder.push(values[place - 1]);
        return "?";
      });
      const rows = database.prepare(plain).all(...(plain === sql ? values : inOrder));
      return { results: rows.length > 0 ? rowsOf(rows) : rows };
    }
    const batch = async (statements) => statements.map(run);
    return createD1CallbackStores({ database: { prepare: (sql) => statement(sql, []), batch } });
  },
};

const HISTORIES = {
  new: () => {},
  held: (stores) => stores.occurrences.claim(claimOn("occ_a")),
  finished: (stores) => stores.occurrences.finish(claimOn("occ_a")),
};

it.each(Object.keys(ADAPTERS))("%s: one spoilt reply to a claim runs nothing and gives 503", async (name) => {
  const history = fc.constantFrom(...Object.keys(HISTORIES));
  const property = fc.asyncProperty(history, fc.nat(11), spoiler, async (earlier, place, spoil) => {
    const database = new DatabaseSync(":memory:");
    database.exec(sqliteCallbackSchema());
    await HISTORIES[earlier](createSqliteCallbackStores({ database }));

    // A new run's claim has four replies with rows or more, and a refused one's three.
    const target = earlier === "new" ? place % 4 : place % 3;
    let replies = 0;
    const stores = ADAPTERS[name](database, (rows) => (replies++ === target ? spoil(rows) : rows));
    const { deliver, runs } = receiverOn(stores);

    expect(await deliver("occ_a")).toMatch(/^(store_unavailable|in_progress)$/);
    expect(runs).toEqual([]);
  });
  await fc.assert(property, { seed: 1, numRuns: 500 });
});

it("D1: anything in place of a batch's results runs nothing and gives 503", async () => {
  const statement = { bind: () => statement };
  const property = fc.asyncProperty(junk, fc.boolean(), async (value, forEachStatement) => {
    const batch = async (statements) =>
      forEachStatement ? statements.map(() => ({ results: value })) : value;
    const { deliver, runs } = receiverOn(
      createD1CallbackStores({ database: { prepare: () => statement, batch } }),
    );

    expect(await deliver("occ_a")).toBe("store_unavailable");
    expect(runs).toEqual([]);
  });
  await fc.assert(property, { seed: 1, numRuns: 300 });
});

it.each(Object.keys(ADAPTERS))("%s: the same adapter works when nothing is spoilt", async (name) => {
  const { deliver } = receiverOn(ADAPTERS[name](new DatabaseSync(":memory:"), (rows) => rows));
  expect(await deliver("occ_a")).toBe("handled");
  expect(await deliver("occ_a")).toBe("duplicate_run");
});
