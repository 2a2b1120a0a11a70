// With BURST=full, the burst of blocking handlers has its real size, and takes 40 s.
import { execFile } from "node:child_process";
import { readFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";
import Libsql from "libsql";
import LibsqlPromise from "libsql/promise";
import { describe, expect, it, onTestFinished } from "vitest";
import { createSqliteCallbackStores, sqliteCallbackSchema } from "../../../../dist/sqlite.js";
import { backendOf } from "../../../../src/claims/shipped.js";
import { sqliteStatements } from "../../../../src/stores/shared/sqlite-sql.js";
import { until } from "../../support/processes.js";
import { nodeBinary } from "../../support/programs.js";
import { BACKENDS } from "../backends.js";
import { expectToFollowTheRules } from "../differential.js";
import { claimOn, gate, receiverOn, useServer, useStores } from "../harness.js";

const { DatabaseSync } = process.getBuiltinModule("node:sqlite");
const file = useServer(BACKENDS.SQLite.start);

it.each(["WAL", "DELETE"])(
  "waits for another connection's lock without blocking, in %s mode",
  async (mode) => {
    const path = `${file.path}.${mode}`;
    const { client, stores } = await useStores({ path }, "node:sqlite");
    client.exec(`PRAGMA journal_mode = ${mode}`);
    const other = (await useStores({ path }, "node:sqlite")).client;
    other.exec("BEGIN EXCLUSIVE");

    const claiming = stores.occurrences.claim(claimOn("a"));
    // A blocking wait would keep this timer, and so the commit, from ever running.
    await sleep(100);
    other.exec("COMMIT");

    expect(await claiming).toBe("claimed");
    expect(client.prepare("PRAGMA busy_timeout").get().timeout).toBe(20_000);
  },
);

const node24 = nodeBinary("24");
const bun = fileURLToPath(new URL("../redis/node_modules/.bin/bun", import.meta.url));

it.each([
  ["node:sqlite", node24],
  ["better-sqlite3", node24],
  ["libsql", node24],
  ["bun:sqlite", bun],
])(
  "cannot commit on %s after an error is swallowed, with foreign keys on or off",
  async (driver, runtime) => {
    const script = fileURLToPath(new URL("swallowed.js", import.meta.url));
    const { stdout } = await promisify(execFile)(runtime, [script, driver, `${file.path}.${driver}`], {
      env: { ...process.env, DO_NOT_TRACK: "1" },
    });
    const expected = (foreignKeys) => ({
      answers: ["handled", "handler_failed", "handled"],
      swallowed: ["run_already_finished", "locked"],
      refusedCommits: 2,
      effects: ["occ_a", "occ_a", "occ_b", "occ_b"],
      foreignKeys,
      acceptsOrphans: !foreignKeys,
    });
    expect(JSON.parse(stdout)).toEqual([expected(1), expected(0)]);
  },
);

describe("a user's transaction on the stores' own connection", () => {
  it("keeps claims and reads waiting, so that none sees its uncommitted record", async () => {
    const { client, stores } = await useStores(file, "node:sqlite");
    const inTransaction = gate();
    const first = receiverOn(stores, {
      async handler(delivery) {
        client.exec("BEGIN");
        stores.finishInTransaction(client, delivery);
        await inTransaction.wait();
        client.exec("ROLLBACK");
      },
    });
    const firstAnswer = first.deliver("occ_a");
    await inTransaction.reached;

    const claim = stores.occurrences.claim(claimOn("occ_a"));
    const inspection = stores.inspect("occ_a");
    expect(await Promise.race([claim, inspection, sleep(100, "waiting")])).toBe("waiting");
    inTransaction.open();

    expect(await claim).toBe("busy");
    expect(await inspection).toMatchObject({ automaticFinished: false });
    expect(await firstAnswer).toBe("handler_failed");
    expect(await receiverOn(stores).deliver("occ_a")).toBe("handled");
  });

  it("cannot roll another run's finish back, or let a later claim overtake it", async () => {
    const { client, stores } = await useStores(file, "node:sqlite");
    const lapsing = claimOn("occ_a", { leaseMs: 1 });
    await stores.occurrences.claim(lapsing);

    client.exec("BEGIN");
    const finish = stores.occurrences.finish(lapsing);
    await sleep(50);
    const retry = stores.occurrences.claim(claimOn("occ_a"));
    client.exec("ROLLBACK");

    await finish;
    expect(await retry).toBe("finished");
  });

  it("gives no 200 for a transaction that the handler left open", async () => {
    const { client, stores } = await useStores(file, "node:sqlite");
    await stores.replay.claim(claimOn("creates the table"));
    const { deliver } = receiverOn(stores, {
      storeTimeoutMs: 500,
      handler(delivery) {
        client.exec("BEGIN");
        stores.finishInTransaction(client, delivery);
      },
    });

    expect(await deliver("occ_a")).toBe("store_unavailable");
    client.exec("ROLLBACK");
    expect(await receiverOn(stores).deliver("occ_a")).toBe("handled");
  });

  it("answers 500 when a savepoint takes the record back", async () => {
    const { client, stores } = await useStores(file, "node:sqlite");
    const { deliver } = receiverOn(stores, {
      handler(delivery) {
        client.exec("BEGIN; SAVEPOINT charge");
        stores.finishInTransaction(client, delivery);
        client.exec("ROLLBACK TO charge; COMMIT");
      },
    });

    expect(await deliver("occ_a")).toBe("handler_failed");
    expect(await receiverOn(stores).deliver("occ_a")).toBe("handled");
  });

  it.each([
    ["Kysely", "plain"],
    ["Kysely", "finishInTransaction"],
    ["Knex", "plain"],
    ["Knex", "finishInTransaction"],
  ])("charges each of 200 once through %s's async transactions (%s)", async (orm, mode) => {
    const script = fileURLToPath(new URL("orm-charges.js", import.meta.url));
    const args = [script, `${file.path}.${orm}.${mode}`, orm, mode];
    const { stdout } = await promisify(execFile)(nodeBinary("24"), args, { timeout: 100_000 });
    expect(JSON.parse(stdout)).toEqual({ declined: 40, charges: 200, invoices: 200, succeededUncharged: 0 });
  });
});

it("records a run from another connection to the file", async () => {
  const { stores, prefix } = await useStores(file, "node:sqlite");
  const other = await useStores(file, "node:sqlite", { prefix });
  const { deliver } = receiverOn(stores, {
    handler(delivery) {
      other.client.exec("BEGIN");
      stores.finishInTransaction(other.client, delivery);
      other.client.exec("COMMIT");
      throw new Error("too late");
    },
  });
  expect(await deliver("occ_a")).toBe("handled");
  expect(await deliver("occ_a")).toBe("duplicate_run");
});

// Either way, the handlers together block for longer than the lease.
const burst =
  process.env.BURST === "full"
    ? { count: 256, blockMs: 150, leaseMs: 30_000 }
    : { count: 64, blockMs: 40, leaseMs: 2000 };

it(`doubles none of ${burst.count} at once whose handlers each block for ${burst.blockMs} ms`, async () => {
  const { stores, prefix } = await useStores(file, "node:sqlite");
  const handler = () => Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, burst.blockMs);
  const blocked = receiverOn(stores, { leaseMs: burst.leaseMs, handler });
  const other = receiverOn((await useStores(file, "node:sqlite", { prefix })).stores);
  const ids = Array.from({ length: burst.count }, (_, index) => `occ_${index}`);
  const requests = await Promise.all(ids.map((id) => blocked.sign(id)));

  const answers = Promise.all(requests.map((request) => blocked.receive(request)));
  await until("the first handler", () => blocked.runs.length > 0);
  // Retries keep arriving elsewhere, and would take any lease that lapsed.
  const retry = (id) => until(id, async () => /handled|duplicate_run/.test(await other.deliver(id)), 110_000);
  await Promise.all(ids.map(retry));
  await answers;

  expect([...blocked.runs, ...other.runs].sort()).toEqual(ids.sort());
});

it("commits twice for a new callback, and once for a duplicate", async () => {
  const { client, prefix } = await useStores(file, "node:sqlite");
  let commits = 0;
  function exec(sql) {
    if (sql === "COMMIT") commits++;
    client.exec(sql);
  }
  const database = { exec, prepare: (sql) => client.prepare(sql) };
  const { deliver } = receiverOn(createSqliteCallbackStores({ database, tablePrefix: prefix }));
  await deliver("occ_first");

  commits = 0;
  expect(await deliver("occ_a")).toBe("handled");
  expect(commits).toBe(2);
  expect(await deliver("occ_a")).toBe("duplicate_run");
  expect(commits).toBe(3);
});

describe("the table as release 0.1 made it", () => {
  function releasedDatabase() {
    const database = new DatabaseSync(":memory:");
    database.exec(readFileSync(new URL("../../../fixtures/format-v1/sqlite.sql", import.meta.url), "utf8"));
    return database;
  }
  const schemaOf = (database) => database.prepare("SELECT sql FROM sqlite_master").all();
  function planOf(database, sql) {
    const steps = database.prepare(`EXPLAIN QUERY PLAN ${sql}`).all();
    return steps.map(({ detail }) => detail).join("\n");
  }

  it("works unchanged with createTables: false", async () => {
    const database = releasedDatabase();
    const before = schemaOf(database);
    const stores = createSqliteCallbackStores({ database, createTables: false });

    expect(await receiverOn(stores).deliver("occ_new")).toBe("handled");
    expect(await stores.running()).toMatchObject([{ occurrenceId: "occ_leased" }]);
    expect(schemaOf(database)).toEqual(before);
  });

  it.each([
    [
      "the first claim",
      (database) => receiverOn(createSqliteCallbackStores({ database })).deliver("occ_new"),
    ],
    ["the exported SQL", (database) => database.exec(sqliteCallbackSchema())],
  ])("lists held runs and sweeps through indexes after %s", async (_, upgrade) => {
    const database = releasedDatabase();
    await upgrade(database);
    const { heldRuns, upkeep } = sqliteStatements({ createTables: false });

    expect(planOf(database, heldRuns)).toMatch(/^SCAN (TABLE )?\w+ USING INDEX greatwait_claims_v1_held$/);
    expect(planOf(database, upkeep[0])).toMatch(/USING (COVERING )?INDEX greatwait_claims_v1_expiry/);
    expect(planOf(database, upkeep[0])).not.toMatch(/SCAN/);
  });
});

it("inspects and lists through a read-only connection, before and after the table exists", async () => {
  const { stores, prefix } = await useStores(file, "node:sqlite");
  const database = new DatabaseSync(file.path, { readOnly: true });
  onTestFinished(() => database.close());
  const onCall = createSqliteCallbackStores({ database, tablePrefix: prefix });
  expect(await onCall.inspect("occ_a")).toMatchObject({ state: "unknown" });
  expect(await onCall.running()).toEqual([]);

  await stores.occurrences.claim(claimOn("occ_a"));
  onTestFinished(file.lock());
  expect(await onCall.inspect("occ_a")).toMatchObject({ state: "running" });
  expect(await onCall.running()).toHaveLength(1);
});

describe("drivers", () => {
  it.each([
    ["libsql", () => new Libsql(":memory:")],
    ["libsql with bigints", () => new Libsql(":memory:").defaultSafeIntegers()],
    // Node 22.13 has neither option yet, and ignores them.
    [
      "node:sqlite with bigints in arrays",
      () => new DatabaseSync(":memory:", { readBigInts: true, returnArrays: true }),
    ],
  ])("%s follows the claim rules", async (_, open) => {
    await expectToFollowTheRules(backendOf(createSqliteCallbackStores({ database: open() })), 3);
  });

  it("records a run in a libsql transaction", async () => {
    const { stores, query, commit, prefix } = await useStores({ path: ":memory:" }, "libsql");
    await query(`CREATE TABLE ${prefix}effects (id text)`);
    const { deliver } = receiverOn(stores, { handler: (delivery) => commit(delivery, "a") });
    expect(await deliver("occ_a")).toBe("handled");
    expect(await deliver("occ_a")).toBe("duplicate_run");
  });

  it("refuses libsql/promise and D1 by name, with the cure", () => {
    const create = (database) => () => createSqliteCallbackStores({ database });
    expect(create(new LibsqlPromise(":memory:"))).toThrow(
      '"libsql/promise". Open the same file with "libsql"',
    );
    expect(create({ exec() {}, prepare() {}, batch() {} })).toThrow('use "greatwait-receiver/d1"');
  });

  it("refuses any other asynchronous driver on first use", async () => {
    class AsyncDatabase {
      async exec() {}
      async prepare() {}
    }
    const { deliver, events } = receiverOn(createSqliteCallbackStores({ database: new AsyncDatabase() }));
    expect(await deliver("occ_a")).toBe("store_unavailable");
    expect(events.at(-1).error.message).toMatch(/must be a synchronous .* not AsyncDatabase/);
  });
});
