import { execFile } from "node:child_process";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";
import { neon, neonConfig } from "@neondatabase/serverless";
import pg from "pg";
import pg6 from "pg6";
import pg7 from "pg7";
import pg83 from "pg8.3";
import postgres4 from "postgres";
import postgres1 from "postgres1";
import postgres2 from "postgres2";
import postgres3 from "postgres3";
import { describe, expect, it, onTestFinished } from "vitest";
import { createPostgresCallbackStores } from "../../../../../dist/postgres.js";
import { startPgBouncer, startPostgres } from "../../../support/servers.js";
import { expectToFollowTheRules } from "../../differential.js";
import { claimOn, receiverOn, useServer } from "../../harness.js";
import { inTransaction } from "../backend.js";
import { addressOf, backendOf, freshName, range, tally, useConnection, usePool } from "../support.js";
import { loadPgNative } from "./native.js";
import { startNeonShim } from "./neon-shim.js";

const NativeConnection = loadPgNative();
const server = useServer(startPostgres);
const bouncer = useServer(() => startPgBouncer(server));

/** Uses every statement of the stores once. `begin` runs a transaction. */
async function expectToWork(client, begin) {
  const stores = createPostgresCallbackStores({ client, schema: freshName() });
  const seen = {};
  const { deliver } = receiverOn(stores, {
    async handler(delivery) {
      seen.running = (await stores.running()).map(({ occurrenceId }) => occurrenceId);
      const record = () => begin((tx) => stores.finishInTransaction(tx, delivery));
      await record();
      seen.second = await record().catch(({ code }) => code);
    },
  });
  expect([await deliver("occ_a"), await deliver("occ_a")]).toEqual(["handled", "duplicate_run"]);
  expect(seen).toEqual({ running: ["occ_a"], second: "run_already_finished" });
  expect(await stores.inspect("occ_a")).toMatchObject({ state: "finished" });
}

describe("pg", () => {
  const unparsed = { getTypeParser: () => (text) => text };
  class ArrayClient extends pg.Client {
    query(text, values, callback) {
      return super.query({ text, values, rowMode: "array" }, undefined, callback);
    }
  }

  it.each([
    ["8.3", pg83.Pool, {}],
    ["native", pg.native.Pool, {}],
    ["type parsers of its own", pg.Pool, { types: unparsed }],
    ["binary results", pg.Pool, { binary: true }],
    ["rows as arrays", pg.Pool, { Client: ArrayClient }],
    ["pipelining", pg.Pool, { pipeline: true }],
    [
      "other date and string settings",
      pg.Pool,
      { options: "-c DateStyle=German -c standard_conforming_strings=off" },
    ],
  ])("works as a pool: %s", async (_, Pool, options) => {
    const pool = new Pool({ ...addressOf(server), ...options });
    onTestFinished(() => pool.end());
    await expectToWork(pool, (work) => inTransaction(pool, work));
  });

  it.each([
    ["a pool of pg 7", () => new pg7.Pool(), /pg 8.1 or newer/],
    ["a pool of pg 6", () => new pg6.Pool(), /pg 8.1 or newer/],
    ["a Client of pg 8.3", () => new pg83.Client(), /a pool, or a pg Client that is new enough/],
    ["a Client of pg 7", () => new pg7.Client(), /a pool, or a pg Client that is new enough/],
    ["pg-native's own class", () => new NativeConnection(), /pg.native Pool or Client/],
  ])("refuses %s by name", (_, open, message) => {
    expect(() => createPostgresCallbackStores({ client: open() })).toThrow(message);
  });

  it.each([
    ["pg", pg.Client],
    ["pg-native", pg.native.Client],
  ])("never acknowledges a finish that a transaction on a lone %s client rolls back", async (_, Client) => {
    const client = await useConnection(server, {}, Client);
    const { occurrences } = createPostgresCallbackStores({ client, schema: freshName() });
    expect(await occurrences.claim(claimOn("first"))).toBe("claimed");

    // The transaction is open already, or its BEGIN is still on its way. The rollback is close behind.
    const results = [];
    for (const id of range(30)) {
      const begun = client.query(`BEGIN; SELECT pg_sleep(${(id % 3) / 200})`);
      if (id < 3) await begun;
      const finish = occurrences.finish(claimOn(`${id}`)).then(
        () => "acknowledged",
        ({ code }) => code,
      );
      await new Promise((resolve) => setTimeout(resolve, id % 2));
      await Promise.all([begun, client.query("ROLLBACK")]);
      results.push(`${await finish}, then ${await occurrences.claim(claimOn(`${id}`))}`);
    }
    expect(results).toContain("shared_connection, then claimed");
    expect(results).not.toContain("acknowledged, then claimed");
  });
});

describe.each([
  ["4", postgres4],
  ["3", postgres3],
])("postgres.js %s", (_, postgres) => {
  it.each([
    ["its defaults", {}],
    ["renamed columns", { transform: postgres.pascal }],
    ["rows as arrays", { transform: { row: Object.values } }],
    ["no fetched types", { fetch_types: false, prepare: false }],
    ["types of its own", { types: { bigint: postgres.BigInt } }],
  ])("works with %s", async (_, options) => {
    const sql = postgres({ ...addressOf(server), ...options });
    onTestFinished(() => sql.end());
    await expectToWork(sql, (work) => sql.begin(work));
  });
});

it.each([
  ["2", postgres2],
  ["1", postgres1],
])("refuses postgres.js %s by name", (_, postgres) => {
  const client = postgres(addressOf(server));
  expect(() => createPostgresCallbackStores({ client })).toThrow(
    "client must be from postgres.js 3 or newer.",
  );
});

describe("Neon over HTTP, on a shim", () => {
  async function useNeon(options) {
    const shim = await startNeonShim(await usePool(server));
    onTestFinished(shim.stop);
    neonConfig.fetchEndpoint = shim.url;
    return { shim, sql: neon("postgres://user:password@127.0.0.1/postgres", options) };
  }

  it.each([{}, { arrayMode: true }, { fullResults: true }])("works with %o", async (options) => {
    const pool = await usePool(server);
    await expectToWork((await useNeon(options)).sql, (work) => inTransaction(pool, work));
  });

  it("follows the claim rules, and serves a burst with two requests", async () => {
    const { shim, sql } = await useNeon();
    const stores = createPostgresCallbackStores({ client: sql, schema: freshName() });
    await expectToFollowTheRules(backendOf(stores), 1);

    const { sign, receive } = receiverOn(stores);
    const requests = await Promise.all(range(20).map((id) => sign(`occ_${id}`)));
    shim.requests = 0;
    const answers = await Promise.all(requests.map((request) => receive(request)));
    expect(tally(answers.map(({ status }) => status))).toEqual({ 200: 20 });
    expect(shim.requests).toBe(2);
  });

  it("is refused as a transaction", async () => {
    const { sql } = await useNeon();
    const stores = createPostgresCallbackStores({ client: sql, schema: freshName() });
    const { deliver, events } = receiverOn(stores, {
      handler: (delivery) => stores.finishInTransaction(sql, delivery),
    });
    expect(await deliver("occ_a")).toBe("handler_failed");
    expect(events[0].error).toMatchObject({
      code: "invalid_transaction",
      message: expect.stringContaining("neon()"),
    });
  });
});

it.each([
  ["the global Bun.sql", "global", server],
  ["a Bun.SQL behind PgBouncer", "own", bouncer],
])("works on %s", async (_, kind, { port }) => {
  const path = (name) => fileURLToPath(new URL(name, import.meta.url));
  const env = { DATABASE_URL: `postgres://postgres@127.0.0.1:${port}/postgres`, DO_NOT_TRACK: "1" };
  const args = [path("bun-sql.js"), freshName(), kind];
  const { stdout } = await promisify(execFile)(path("node_modules/.bin/bun"), args, { env, timeout: 60_000 });
  expect(JSON.parse(stdout)).toEqual({
    checks: true,
    codes: { handled: 50, duplicate_run: 50 },
    refusals: ["run_already_finished"],
    afterDrop: "claimed",
    renewedWhileFull: true,
  });
});

it.each([
  ["cause", (code) => ({ cause: { code } })],
  [
    "Prisma's meta",
    (originalCode) => ({ code: "P2010", meta: { driverAdapterError: { cause: { originalCode } } } }),
  ],
  ["TypeORM's driverError", (code) => ({ driverError: { code } })],
  ["Sequelize's original", (code) => ({ original: { code } })],
])("finds the SQLSTATE of a wrapper's error in %s", async (_, fieldsOf) => {
  const pool = await usePool(server);
  const wrap = (client) => ({
    query: (text, values) =>
      client.query(text, values).catch(({ code }) => {
        throw Object.assign(new Error("The query failed."), fieldsOf(code));
      }),
  });
  await expectToWork(wrap(pool), (work) => inTransaction(pool, (tx) => work(wrap(tx))));
});
