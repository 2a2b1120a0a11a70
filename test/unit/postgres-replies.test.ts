import fc from "fast-check";
import { describe, expect, it, vi } from "vitest";
import { createCallbackReceiver } from "../../src/index.js";
import { createPostgresCallbackStores } from "../../src/stores/postgres/index.js";
import { key, sign } from "../support/receiver.js";

const RUNS = { seed: 20270104, numRuns: 300 };
const RUN_ID = "run:occ_test00001";

const COMMITTED = {
  id: RUN_ID,
  committed: true,
  owner: null,
  leaseUntil: 0,
  automaticFinished: true,
  redeliveryFinished: 0,
  retainUntil: 2000,
};
const snapshot = (row, now = 1000) => JSON.stringify({ now, rows: [row] });

/** What the server says to each statement of a callback that succeeds. */
const EXACT = {
  locate: "schema v2 private",
  claim: '["claimed","claimed"]',
  "claim of 0.1": "c",
  finish: '["done","done"]',
  release: '["done","done"]',
  mark: "mark",
  commit: "recorded",
  read: snapshot(COMMITTED),
};

function statementOf(text, [operation]) {
  if (text.includes("pg_table_is_visible")) return "locate";
  if (text.includes("apply_v1(")) return `${operation} of 0.1`;
  if (text.includes("apply_v2(")) return operation;
  if (text.includes("set_config")) return "mark";
  return text.includes("INSERT") ? "commit" : "read";
}

/** By name: a client whose every statement gives the rows that `run` gives. */
const CLIENTS = {
  "{ query }": (run) => ({ query: async (text, values) => ({ rows: run(text, values) }) }),
  "{ unsafe }": (run) => ({ unsafe: async (text, values) => run(text, values) }),
  "an ORM": (run) => ({ orm: "ORM", source: {}, runSql: async (_, text, values) => run(text, values) }),
};

/** Delivers a callback. `wrong` gives, by statement, a function that replaces its rows. */
async function deliver(clientOf, wrong, { inTransaction = false } = {}) {
  function run(text, values) {
    const statement = statementOf(text, values);
    return wrong[statement] ? wrong[statement]() : [{ reply: EXACT[statement] ?? "c" }];
  }
  const stores = createPostgresCallbackStores({ client: clientOf(run), createTables: false });
  const handler = vi.fn((delivery) => inTransaction && stores.finishInTransaction(clientOf(run), delivery));
  const receive = createCallbackReceiver({ ...stores, resolveKey: () => key.secret, handler });
  const { status } = await receive(await sign());
  return { status, runs: handler.mock.calls.length };
}

const replying = (reply) => () => [{ reply }];

/** Anything that a client might give or throw in place of `exact`, near misses above all. */
function wrongRows(exact, nearMisses = []) {
  const cut = fc.nat(exact.length - 1).map((length) => exact.slice(0, length));
  const text = fc.oneof(
    cut,
    fc.constantFrom(
      `${exact}x`,
      exact.toUpperCase(),
      "undefined",
      "finished",
      "true",
      "joined",
      ...nearMisses,
    ),
    fc.json(),
    fc.string({ minLength: 2 }),
  );
  const rows = fc.oneof(
    { weight: 4, arbitrary: text.map((reply) => [{ reply }]) },
    fc.constantFrom(
      exact,
      [exact, exact],
      [{ reply: exact }, { reply: exact }],
      [{ reply: exact, other: exact }],
      [{ reply: [exact] }],
      [{ reply: Buffer.from(exact) }],
      [{ reply: { toString: () => exact } }],
      { 0: { reply: exact }, length: 1 },
    ),
    fc.anything(),
  );
  const thrown = fc.oneof(
    fc.anything(),
    fc
      .constantFrom("22P02", "42P01", "42501", "23505")
      .map((code) => Object.assign(new Error(exact), { code })),
  );
  const throwing = (error) => () => {
    throw error;
  };
  return fc.oneof({ weight: 4, arbitrary: rows.map((value) => () => value) }, thrown.map(throwing));
}

describe.each(Object.entries(CLIENTS))("PostgreSQL through %s", (_, clientOf) => {
  const releaseOnly = { locate: replying("path v1 private") };

  it("runs the handler and answers 200 for the exact replies", async () => {
    expect(await deliver(clientOf, {})).toEqual({ status: 200, runs: 1 });
    expect(await deliver(clientOf, {}, { inTransaction: true })).toEqual({ status: 200, runs: 1 });
    expect(await deliver(clientOf, releaseOnly)).toEqual({ status: 200, runs: 1 });
  });

  it.each([
    ["locate", {}, ["schema v2", "schema v3 private", "missing"]],
    [
      "claim",
      {},
      [
        '["claimed"]',
        '["finished"]',
        '["claimed","claimed","claimed"]',
        '["claimed","done"]',
        '["finished",null]',
        '["claimed",["finished"]]',
        '["renewed","renewed"]',
        '{"0":"claimed","1":"claimed","length":2}',
      ],
    ],
    ["claim of 0.1", releaseOnly, ["cc", "ff", "F"]],
  ])("runs nothing and answers 503 for any other reply to %s", async (statement, others, nearMisses) => {
    const property = fc.asyncProperty(wrongRows(EXACT[statement], nearMisses), async (wrong) => {
      expect(await deliver(clientOf, { ...others, [statement]: wrong })).toEqual({ status: 503, runs: 0 });
    });
    await fc.assert(property, RUNS);
  });

  it("gives no 200 after a transaction for any other reply to the read, whatever the commit's was", async () => {
    const nearMisses = [
      snapshot({ ...COMMITTED, id: "run:occ_other" }),
      snapshot({ ...COMMITTED, automaticFinished: "false" }),
      snapshot({ ...COMMITTED, automaticFinished: 1 }),
      snapshot({ ...COMMITTED, retainUntil: "2000" }),
      snapshot({ ...COMMITTED, retainUntil: 1000 }),
      snapshot(COMMITTED, null),
      "replica",
    ];
    const commits = fc.oneof(fc.constant(replying(EXACT.commit)), wrongRows(EXACT.commit, ["outside"]));
    const property = fc.asyncProperty(commits, wrongRows(EXACT.read, nearMisses), async (commit, read) => {
      const { status } = await deliver(clientOf, { commit, read }, { inTransaction: true });
      expect(status).toBeGreaterThanOrEqual(500);
    });
    await fc.assert(property, RUNS);
  });
});
