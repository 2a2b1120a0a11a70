import { execFile } from "node:child_process";
import { setImmediate, setTimeout as sleep } from "node:timers/promises";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";
import { sql } from "drizzle-orm";
import { drizzle } from "drizzle-orm/node-postgres";
import pg from "pg";
import postgres4 from "postgres";
import postgres3 from "postgres3";
import { describe, expect, it, onTestFinished } from "vitest";
import { fromDrizzle } from "../../../../dist/orm.js";
import { createPostgresCallbackStores } from "../../../../dist/postgres.js";
import { until } from "../../support/processes.js";
import { startPostgres } from "../../support/servers.js";
import { claimOn, receiverOn, useServer } from "../harness.js";
import { inTransaction } from "./backend.js";
import { addressOf, column, freshName, range, tally, useDatabase, usePool } from "./support.js";

const server = useServer(startPostgres);

async function pgPool(max, options) {
  const client = await usePool(server, { max, ...options });
  return { client, begin: (work) => inTransaction(client, work) };
}

const postgresJsPool = (postgres) => (max, options) => {
  const client = postgres({ ...addressOf(server), max, ...options });
  onTestFinished(() => client.end({ timeout: 1 }));
  return { client, begin: (work) => client.begin(work) };
};

/** Fills a pool, and its queue, with transactions that last until the returned function is called. */
function fill({ begin }) {
  const { promise, resolve } = Promise.withResolvers();
  const transactions = range(8).map(() => begin(() => promise));
  onTestFinished(() => resolve());
  return () => {
    resolve();
    return Promise.all(transactions);
  };
}

describe.each([
  ["pg", 3, pgPool],
  ["pg", 1, pgPool],
  ["postgres.js 4", 3, postgresJsPool(postgres4)],
  ["postgres.js 3", 3, postgresJsPool(postgres3)],
  ["postgres.js 3", 1, postgresJsPool(postgres3)],
])("a %s pool of %i that handlers share", (driver, max, open) => {
  it("renews, reads and finishes while they hold every connection", async () => {
    const pool = await open(max);
    const stores = createPostgresCallbackStores({ client: pool.client, tablePrefix: freshName() });
    const claim = claimOn("occ_a");
    await stores.occurrences.claim(claim);

    const empty = fill(pool);
    expect(await stores.occurrences.renew(claim)).toBe(true);
    expect(await stores.inspect("occ_a")).toMatchObject({ state: "running" });
    await stores.occurrences.finish(claim);
    await empty();
    expect(await stores.occurrences.claim(claimOn("occ_a"))).toBe("finished");
  });

  it("still renews past them after a lease has lapsed and been renewed", async () => {
    const pool = await open(max);
    const stores = createPostgresCallbackStores({ client: pool.client, tablePrefix: freshName() });
    const claim = claimOn("occ_a");
    await stores.occurrences.claim({ ...claim, leaseMs: 50 });
    await sleep(150);
    expect(await stores.occurrences.renew(claim)).toBe(true);

    const empty = fill(pool);
    expect(await Promise.race([stores.occurrences.renew(claim), sleep(5000, "waiting")])).toBe(true);
    await empty();
  });

  it("runs a burst once each, though its queue for connections outlasts the lease", async () => {
    const { client, begin } = await open(max);
    const tablePrefix = freshName();
    const stores = createPostgresCallbackStores({ client, tablePrefix });
    const count = 25 * Math.max(1, max - 1);
    const { deliver, events } = receiverOn(stores, {
      leaseMs: 2000,
      handler: (delivery) =>
        begin(async (tx) => {
          await (tx.unsafe ?? tx.query).call(tx, "SELECT pg_sleep(0.12)");
          await stores.finishInTransaction(tx, delivery);
        }),
    });
    await Promise.all(range(count).map((id) => deliver(`occ_${id}`)));
    expect(tally(events.map(({ code }) => code))).toEqual({ handled: count });
  });

  it("ends while calls keep coming", async () => {
    const { client } = await open(max);
    const { occurrences } = createPostgresCallbackStores({ client, tablePrefix: freshName() });
    await occurrences.claim(claimOn("first"));
    let ended = false;
    async function keepClaiming() {
      while (!ended)
        await Promise.allSettled([occurrences.claim(claimOn(crypto.randomUUID())), setImmediate()]);
    }
    const callers = range(3).map((delayMs) => sleep(delayMs).then(keepClaiming));
    await sleep(50);
    await client.end();
    ended = true;
    await Promise.all(callers);
    await expect(occurrences.claim(claimOn("last"))).rejects.toThrow(/end|destroyed/i);
  });

  it("gets a new connection when its own is cut while a run is held", async () => {
    const name = freshName();
    const named = { application_name: name };
    const { client } = await open(max, driver === "pg" ? named : { connection: named });
    const { occurrences } = createPostgresCallbackStores({ client, tablePrefix: name });
    const claim = claimOn("occ_a");
    await occurrences.claim(claim);

    const admin = await usePool(server);
    const cut = `SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity WHERE application_name = '${name}'`;
    expect(await column(admin, cut)).toContain(true);
    expect(await until("a renewal", () => occurrences.renew(claim))).toBe(true);
  });
});

it("gets past handlers in the pool behind Drizzle", async () => {
  const pool = await pgPool(2);
  const client = fromDrizzle(drizzle(pool.client), sql);
  const { occurrences } = createPostgresCallbackStores({ client, tablePrefix: freshName() });
  const empty = fill(pool);
  expect(await occurrences.claim(claimOn("a"))).toBe("claimed");
  await empty();
});

it("does not finish inside a transaction of Drizzle on one pg Client, which could roll that back", async () => {
  const connection = new pg.Client(addressOf(server));
  await connection.connect();
  onTestFinished(() => connection.end());
  const db = drizzle(connection);
  const stores = createPostgresCallbackStores({ client: fromDrizzle(db, sql), tablePrefix: freshName() });
  const claim = claimOn("occ_a");
  await stores.occurrences.claim(claim);

  await db.transaction(async () => {
    await expect(stores.occurrences.finish(claim)).rejects.toMatchObject({ code: "shared_connection" });
  });
  await stores.occurrences.finish(claim);
  expect(await stores.occurrences.claim(claimOn("occ_a"))).toBe("finished");
});

describe("postgres.js 4", () => {
  it("has one connection reserved for all its stores, and only while a run is held", async () => {
    const { client } = postgresJsPool(postgres4)(3);
    const instances = range(3).map(() => createPostgresCallbackStores({ client, tablePrefix: freshName() }));
    const claims = instances.map(() => claimOn("occ_a"));
    await Promise.all(instances.map(({ occurrences }, index) => occurrences.claim(claims[index])));
    expect(client.stats.leased).toBe(1);
    await Promise.all(instances.map(({ occurrences }, index) => occurrences.finish(claims[index])));
    expect(client.stats.leased).toBe(0);
  });

  it("works with a pool of one", async () => {
    const { client, begin } = postgresJsPool(postgres4)(1);
    const stores = createPostgresCallbackStores({ client, tablePrefix: freshName() });
    const handler = (delivery) => begin((tx) => stores.finishInTransaction(tx, delivery));
    const { deliver } = receiverOn(stores, { handler });
    expect(tally(await Promise.all(range(10).map((id) => deliver(`occ_${id}`))))).toEqual({ handled: 10 });
  });
});

describe("pg's spare connections", () => {
  it("get the pool's password and connect listeners, and close by themselves", async () => {
    const pool = await pgPool(1, { password: "secret", application_name: "spare" });
    const passwords = [];
    pool.client.on("connect", ({ password }) => passwords.push(password));
    const empty = fill(pool);
    await createPostgresCallbackStores({ client: pool.client }).occurrences.claim(claimOn("a"));
    await empty();
    expect(passwords).toEqual(["secret", "secret"]);

    await pool.client.end();
    const admin = await usePool(server);
    const open = () => column(admin, "SELECT pid FROM pg_stat_activity WHERE application_name = 'spare'");
    await until("the connections to close", async () => (await open()).length === 0);
  });

  it("go to the same database from a subclass that takes other arguments", async () => {
    class PoolOfOne extends pg.Pool {
      constructor(database) {
        super({ ...addressOf(server), database, max: 1 });
      }
    }
    const { database, admin } = await useDatabase(server);
    const client = new PoolOfOne(database);
    onTestFinished(() => client.end());
    const empty = fill({ begin: (work) => inTransaction(client, work) });
    await createPostgresCallbackStores({ client }).occurrences.claim(claimOn("a"));
    await empty();
    expect(await column(admin, "SELECT id FROM greatwait.greatwait_claims_v1")).toEqual(["run:a"]);
  });

  it("are done without where the server allows no more", async () => {
    const admin = await usePool(server);
    await admin.query(
      "CREATE ROLE limited LOGIN CONNECTION LIMIT 1; CREATE SCHEMA limited AUTHORIZATION limited",
    );
    const { client } = await pgPool(1, { user: "limited", database: "postgres" });
    const { occurrences } = createPostgresCallbackStores({ client, schema: "limited" });
    await client.query("SELECT 1");
    const [, answer] = await Promise.all([
      client.query("SELECT pg_sleep(0.3)"),
      occurrences.claim(claimOn("a")),
    ]);
    expect(answer).toBe("claimed");
  });
});

it.each([
  ["pg", "ends", {}],
  ["pg", "idles", { allowExitOnIdle: true }],
  ["postgres", "ends", {}],
  ["postgres", "idles", { idle_timeout: 0.3 }],
  ["postgres3", "ends", {}],
  ["postgres3", "idles", { idle_timeout: 0.3 }],
])("lets the process exit when its %s pool %s", async (driver, how, options) => {
  const settings = { driver, ends: how === "ends", options: { ...addressOf(server), max: 2, ...options } };
  const script = fileURLToPath(new URL("exits.js", import.meta.url));
  const { stdout } = await promisify(execFile)(process.execPath, [script, JSON.stringify(settings)], {
    timeout: 30_000,
  });
  expect(stdout).toBe("renewed: true\n");
});
