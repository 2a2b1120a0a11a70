import { setTimeout as sleep } from "node:timers/promises";
import pg from "pg";
import postgres from "postgres";
import { expect, it, onTestFinished, vi } from "vitest";
import { createPostgresCallbackStores } from "../../../../dist/postgres.js";
import { until } from "../../support/processes.js";
import { startPostgres } from "../../support/servers.js";
import { claimOn, receiverOn, useServer, useStores } from "../harness.js";
import { inTransaction, openPool } from "./backend.js";

const server = useServer(startPostgres);
const range = (length) => Array.from({ length }, (_, index) => index);

async function usePool(options) {
  const pool = await openPool(server.port, options);
  onTestFinished(() => pool.end());
  return pool;
}

async function useConnection() {
  const client = new pg.Client({ host: "127.0.0.1", port: server.port, user: "postgres" });
  await client.connect();
  onTestFinished(() => client.end());
  return client;
}

it("serves 64 callbacks with four statements, and does no I/O before", async () => {
  const { prefix, stores } = await useStores(server, "pg");
  await stores.replay.claim(claimOn("creates the tables"));
  const client = await usePool();
  const query = vi.spyOn(client, "query");
  const { sign, receive } = receiverOn(createPostgresCallbackStores({ client, tablePrefix: prefix }));
  const requests = await Promise.all(range(64).map((id) => sign(`occ_${id}`)));
  expect(query).not.toHaveBeenCalled();

  const answers = await Promise.all(requests.map(receive));
  expect(answers.map(({ status }) => status)).toEqual(Array(64).fill(200));
  expect(query).toHaveBeenCalledTimes(4);
});

it("never deadlocks when instances send the same ids in opposite orders", async () => {
  const first = await useStores(server, "pg");
  const instances = [
    first,
    ...(await Promise.all(range(3).map(() => useStores(server, "pg", { prefix: first.prefix })))),
  ];
  let answered = 0;
  await Promise.all(
    instances.map(async ({ stores }, instance) => {
      for (const round of range(40)) {
        const ids = range(100).map((id) => `${round >> 2}:${instance % 2 ? id : 99 - id}`);
        const operation = ["claim", "renew", "release", "finish"][(round + instance) % 4];
        const calls = ids.map((id) =>
          stores.occurrences[operation](claimOn(id, { owner: "same", redeliveryAttempt: round })),
        );
        const answers = await Promise.all(calls);
        answered += answers.length;
      }
    }),
  );
  expect(answered).toBe(16_000);
});

it("lets ten instances create the tables at once", async () => {
  const pools = await Promise.all(range(10).map(() => usePool({ max: 1 })));
  await Promise.all(pools.map((pool) => pool.query("SELECT 1")));
  const claims = pools.map((client) =>
    createPostgresCallbackStores({ client, tablePrefix: "ten_" }).replay.claim(claimOn("a")),
  );
  expect((await Promise.all(claims)).sort()).toEqual([...Array(9).fill("busy"), "claimed"]);
});

it("tries a failed set-up again, and needs only the documented rights once it is done", async () => {
  const admin = await usePool();
  await admin.query("CREATE ROLE app LOGIN; REVOKE CREATE ON SCHEMA public FROM PUBLIC");
  const client = await usePool({ user: "app", database: "postgres" });
  const { deliver } = receiverOn(createPostgresCallbackStores({ client, tablePrefix: "own_" }));
  expect(await deliver("occ_a")).toBe("store_unavailable");
  await admin.query("GRANT CREATE ON SCHEMA public TO app");
  expect(await deliver("occ_a")).toBe("handled");

  await createPostgresCallbackStores({ client: admin }).replay.claim(claimOn("a"));
  await admin.query(`REVOKE CREATE ON SCHEMA public FROM app;
    GRANT SELECT, INSERT, UPDATE, DELETE ON greatwait_claims_v1, greatwait_commits_v1 TO app`);
  const stores = createPostgresCallbackStores({ client });
  const handler = (delivery) => inTransaction(client, (tx) => stores.finishInTransaction(tx, delivery));
  expect(await receiverOn(stores, { handler }).deliver("occ_a")).toBe("handled");
});

it("delays no other occurrence, nor a sweep or a new instance, behind an open transaction", async () => {
  const { client, stores, commit, query, prefix } = await useStores(server, "pg");
  await query(`CREATE TABLE ${prefix}effects (id text)`);
  const [recorded, mayCommit] = [Promise.withResolvers(), Promise.withResolvers()];
  const hold = () => {
    recorded.resolve();
    return mayCommit.promise;
  };
  const slow = receiverOn(stores, { handler: (delivery) => commit(delivery, "slow", hold) }).deliver(
    "occ_slow",
  );
  await recorded.promise;

  const fresh = createPostgresCallbackStores({ client, tablePrefix: prefix });
  const { deliver } = receiverOn(fresh, { handler: (delivery) => commit(delivery, "other") });
  const codes = await Promise.all(
    ["occ_slow", ...range(20).map((id) => `occ_${id}`)].map((id) => deliver(id)),
  );
  expect(codes).toEqual(["in_progress", ...Array(20).fill("handled")]);
  mayCommit.resolve();
  expect(await slow).toBe("handled");
});

it("lets one of many simultaneous transactions record a run, and sweeps the record once it expires", async () => {
  const { client, stores, commit, query, prefix } = await useStores(server, "pg");
  await query(`CREATE TABLE ${prefix}effects (id text)`);
  const results = [];
  const handler = async (delivery) =>
    results.push(...(await Promise.allSettled(range(6).map(() => commit(delivery, "a")))));
  await receiverOn(stores, { handler, retainMs: 3000 }).deliver("occ_a");
  expect(results.map(({ reason }) => reason?.code ?? "committed").sort()).toEqual([
    "committed",
    ...Array(5).fill("run_already_finished"),
  ]);
  await until("the sweep", async () => {
    await createPostgresCallbackStores({ client, tablePrefix: prefix }).replay.claim(claimOn("a"));
    return (await query(`SELECT FROM ${prefix}commits_v1`)).length === 0;
  });
});

it("makes each effect once when handlers hold every connection of a shared pool", async () => {
  const client = await usePool({ max: 2 });
  await client.query("CREATE TABLE starved (id text)");
  const stores = createPostgresCallbackStores({ client, tablePrefix: "starved_" });
  const { deliver, events } = receiverOn(stores, {
    leaseMs: 90,
    storeTimeoutMs: 150,
    handler: (delivery) =>
      inTransaction(client, async (tx) => {
        await tx.query("INSERT INTO starved VALUES ($1)", [delivery.occurrenceId]);
        await sleep(300);
        await stores.finishInTransaction(tx, delivery);
      }),
  });
  const settled = (id) => until(id, async () => /handled|duplicate/.test(await deliver(id)), 100_000);
  await Promise.all(range(12).map((id) => settled(`occ_${id % 6}`)));

  expect(events.map(({ code }) => code)).toContain("renew_failed");
  const { rows } = await client.query("SELECT id FROM starved ORDER BY id");
  expect(rows.map(({ id }) => id)).toEqual(range(6).map((id) => `occ_${id}`));
});

it("works on a lone connection, but refuses to record a run on that same one", async () => {
  const client = await useConnection();
  const stores = createPostgresCallbackStores({ client, tablePrefix: "lone_" });
  expect(await receiverOn(stores).deliver("occ_plain")).toBe("handled");

  const { deliver, events } = receiverOn(stores, {
    async handler(delivery) {
      await client.query("BEGIN");
      await stores.finishInTransaction(client, delivery).finally(() => client.query("ROLLBACK"));
    },
  });
  expect([await deliver("occ_a"), events[0].error.code]).toEqual(["handler_failed", "shared_connection"]);
});

async function usePglite() {
  const { client } = await useStores({}, "PGlite");
  return client;
}

const wrapped = (client) => ({ query: (...args) => client.query(...args) });

it.each([
  ["pg, before any write", useConnection, (client) => client, false],
  ["pg", useConnection, (client) => client, true],
  ["PGlite, before any write", usePglite, (client) => client, false],
  ["PGlite", usePglite, (client) => client, true],
  ["a wrapper", useConnection, wrapped, true],
])(
  "fails inside a transaction on its connection, and leaves that intact: %s",
  async (_, open, wrap, writeFirst) => {
    const client = await open();
    const stores = createPostgresCallbackStores({ client: wrap(client), tablePrefix: "join_" });
    await stores.replay.claim(claimOn("creates the tables"));
    await client.query("CREATE TEMPORARY TABLE charges (id int)");
    const charge = () => client.query("INSERT INTO charges VALUES (1)");

    await client.query("BEGIN");
    if (writeFirst) await charge();
    await expect(stores.occurrences.finish(claimOn("a"))).rejects.toMatchObject({
      code: "shared_connection",
    });
    if (!writeFirst) await charge();
    await client.query("COMMIT");

    expect((await client.query("SELECT id FROM charges")).rows).toHaveLength(1);
    expect(await stores.occurrences.claim(claimOn(crypto.randomUUID()))).toBe("claimed");
  },
);

it("refuses a lone pg connection that cannot tell whether it is in a transaction", () => {
  const client = Object.assign(new pg.Client(), { getTransactionStatus: undefined });
  expect(() => createPostgresCallbackStores({ client })).toThrow(/^client must be a pool/);
});

it("shares PGlite with many transactions that go through transaction()", async () => {
  const { stores, commit, query, prefix } = await useStores({}, "PGlite");
  await query(`CREATE TABLE ${prefix}effects (id text)`);
  const { deliver, events } = receiverOn(stores, {
    handler: (delivery) => commit(delivery, "a"),
    storeTimeoutMs: 60_000,
  });
  await Promise.all(range(60).map((id) => sleep(id * 2).then(() => deliver(`occ_${id}`))));
  expect(events.map(({ code }) => code)).toEqual(Array(60).fill("handled"));
});

it("reads its answers through a client that renames columns", async () => {
  const client = postgres({
    host: "127.0.0.1",
    port: server.port,
    user: "postgres",
    transform: postgres.pascal,
  });
  onTestFinished(() => client.end());
  const stores = createPostgresCallbackStores({ client, tablePrefix: "pascal_" });
  expect(await receiverOn(stores).deliver("occ_a")).toBe("handled");
});

it("never scans a table, even with plans made while it was empty", async () => {
  const client = await useConnection();
  const stores = createPostgresCallbackStores({ client, tablePrefix: "plans_" });
  async function exercise(id) {
    const { occurrences } = createPostgresCallbackStores({ client, tablePrefix: "plans_" });
    const claim = claimOn(id);
    for (const operation of ["claim", "claim", "renew", "release", "finish"])
      await occurrences[operation](claim);
  }
  async function rowsRead() {
    await client.query("SELECT pg_stat_force_next_flush()");
    const { rows } = await client.query(`SELECT
      (SELECT sum(seq_tup_read) FROM pg_stat_user_tables WHERE relname LIKE 'plans%') +
      (SELECT sum(idx_tup_read) FROM pg_stat_user_indexes WHERE relname LIKE 'plans%') AS rows`);
    return Number(rows[0].rows);
  }
  await stores.replay.claim(claimOn("creates the tables"));
  await client.query("ANALYZE plans_claims_v1, plans_commits_v1");
  for (const id of range(8)) await exercise(`early${id}`);
  for (const table of ["claims", "commits"]) {
    await client.query(`INSERT INTO plans_${table}_v1 (id, retain_until)
      SELECT 'run:' || n, now() + interval '1 day' FROM generate_series(1, 20000) n`);
  }

  const before = await rowsRead();
  await exercise("zzz");
  expect((await rowsRead()) - before).toBeLessThan(100);
});
