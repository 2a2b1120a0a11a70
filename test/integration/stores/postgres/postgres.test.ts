import { AsyncLocalStorage } from "node:async_hooks";
import pg from "pg";
import { describe, expect, it, onTestFinished, vi } from "vitest";
import { createPostgresCallbackStores } from "../../../../dist/postgres.js";
import { startPostgres } from "../../support/servers.js";
import { claimOn, receiverOn, useServer, useStores } from "../harness.js";
import {
  addressOf,
  backendOf,
  column,
  fixture,
  freshName,
  range,
  tally,
  useConnection,
  useDatabase,
  usePool,
} from "./support.js";

const server = useServer(startPostgres);

/** Watches the statements of every pg connection. */
function spyOnStatements() {
  const spy = vi.spyOn(pg.Client.prototype, "query");
  onTestFinished(() => spy.mockRestore());
  return spy;
}

describe("round trips", () => {
  it("makes none until first used", async () => {
    const client = await usePool(server);
    createPostgresCallbackStores({ client });
    expect(client.totalCount).toBe(0);
  });

  it.each([1, 32])("makes two for %i new callbacks, and one for their duplicates", async (count) => {
    const { stores } = await useStores(server, "pg");
    const { sign, receive, deliver } = receiverOn(stores);
    await deliver("occ_first");
    const signAll = () => Promise.all(range(count).map((id) => sign(`occ_${id}`)));
    const [requests, retries] = [await signAll(), await signAll()];
    const statements = spyOnStatements();
    async function send(batch) {
      statements.mockClear();
      const answers = await Promise.all(batch.map((request) => receive(request)));
      const codes = tally(answers.map(({ body }) => JSON.parse(body).code));
      return { codes, statements: statements.mock.calls.length };
    }

    expect(await send(requests)).toEqual({ codes: { handled: count }, statements: 2 });
    expect(await send(requests)).toEqual({ codes: { duplicate_delivery: count }, statements: 1 });
    expect(await send(retries)).toEqual({ codes: { duplicate_run: count }, statements: 1 });
  });
});

describe("a client that picks the database by its caller", () => {
  const tenant = new AsyncLocalStorage();
  const query = (text, values) => tenant.getStore().query(text, values);
  const memberOf = (pool, name) => (typeof pool[name] === "function" ? pool[name].bind(pool) : pool[name]);
  class TenantPool extends pg.Pool {
    query(text, values) {
      return query(text, values);
    }
  }

  it.each([
    ["a wrapper", () => ({ query })],
    ["a subclass of the pool", () => new TenantPool(addressOf(server))],
    ["a pool whose query was replaced", () => Object.assign(new pg.Pool(addressOf(server)), { query })],
    [
      "a proxy",
      (first) => new Proxy(first, { get: (_, name) => memberOf(tenant.getStore() ?? first, name) }),
    ],
  ])("gets each call in its caller's context: %s", async (_, clientFor) => {
    const pools = [(await useDatabase(server)).admin, (await useDatabase(server)).admin];
    // One tenant has the tables of release 0.1, and the other has none.
    await pools[0].query(fixture("format-v1/postgres.sql"));
    const { deliver } = receiverOn(createPostgresCallbackStores({ client: clientFor(pools[0]) }));
    const deliverTo = (id) => tenant.run(pools[id % 2], () => deliver(`occ_t${id}`));

    expect(tally(await Promise.all(range(20).map(deliverTo)))).toEqual({ handled: 20 });
    expect(tally(await Promise.all(range(20).reverse().map(deliverTo)))).toEqual({ duplicate_run: 20 });
    const runsIn = (pool, schema) =>
      column(pool, `SELECT id FROM ${schema}.greatwait_claims_v1 WHERE id LIKE 'run:occ_t%'`);
    expect(await runsIn(pools[0], "public")).toHaveLength(10);
    expect(await runsIn(pools[1], "greatwait")).toHaveLength(10);
  });
});

describe("locks", () => {
  it("never deadlocks when instances of this release and of 0.1 send the same ids in opposite orders", async () => {
    const { database, admin } = await useDatabase(server);
    await admin.query(fixture("format-v1/postgres.sql"));
    const open = async (createTables) =>
      backendOf(createPostgresCallbackStores({ client: await usePool(server, { database }), createTables }));
    // Two find the database before its upgrade, and so go on calling the function of 0.1.
    const backends = [await open(false), await open(false), await open(true), await open(true)];
    for (const backend of backends) await backend.apply({ ...claimOn("run:first"), operation: "claim" });

    let answered = 0;
    async function drive(backend, instance) {
      for (const round of range(16)) {
        const operation = ["claim", "renew", "release", "finish"][(round + instance) % 4];
        const calls = range(60).map((index) => {
          const id = `${round >> 2}:${instance % 2 ? index : 59 - index}`;
          const deliveryRecordId = operation === "renew" ? undefined : `delivery:${id}`;
          return {
            ...claimOn(`run:${id}`, { owner: "same", redeliveryAttempt: round }),
            operation,
            deliveryRecordId,
          };
        });
        const replies = await Promise.all(calls.map((call) => backend.apply(call)));
        answered += replies.length;
      }
    }
    await Promise.all(backends.map(drive));
    expect(answered).toBe(4 * 16 * 60);
    expect(await column(admin, "SELECT sum(deadlocks) FROM pg_stat_database")).toEqual(["0"]);
  });

  it.each([
    ["this release's function", true],
    ["the function of 0.1", false],
  ])("delays only its own occurrence behind a locked row, with %s", async (_, createTables) => {
    const { database, admin } = await useDatabase(server);
    await admin.query(fixture("format-v1/postgres.sql"));
    const client = await usePool(server, { database, max: 1 });
    const { occurrences } = createPostgresCallbackStores({ client, createTables });
    const claims = range(50).map((id) => claimOn(`occ_${id}`));
    await Promise.all(claims.map((claim) => occurrences.claim(claim)));
    const operator = await useConnection(server, { database });
    await operator.query("BEGIN; UPDATE greatwait_claims_v1 SET owner = owner WHERE id = 'run:occ_0'");

    const [, ...renewals] = claims.map((claim) => Promise.resolve(occurrences.renew(claim)).catch(String));
    expect(tally(await Promise.all(renewals))).toEqual({ true: 49 });
    const [blocked, ...finishes] = claims.map((claim) => occurrences.finish(claim));
    await Promise.all(finishes);
    await operator.query("COMMIT");
    await blocked;
    const again = claims.map(({ id }) => occurrences.claim(claimOn(id)));
    expect(tally(await Promise.all(again))).toEqual({ finished: 50 });
  });

  it("gives up on a row that stays locked, and names it", async () => {
    const { stores, prefix } = await useStores(server, "pg");
    await stores.replay.claim(claimOn("creates the tables"));
    const operator = await useConnection(server);
    await operator.query(`BEGIN; INSERT INTO ${prefix}claims_v1 (id) VALUES ('run:occ_a')`);
    await expect(stores.occurrences.claim(claimOn("occ_a"))).rejects.toThrow(
      /keeps the record run:occ_a locked/,
    );
  });
});

describe("the server's settings", () => {
  it("lets one of many racers win on pools whose default level is serializable", async () => {
    const tablePrefix = freshName();
    const options = "-c default_transaction_isolation=serializable";
    const pools = await Promise.all(range(4).map(() => usePool(server, { options })));
    const instances = pools.map((client) => createPostgresCallbackStores({ client, tablePrefix }));
    const claims = instances.flatMap(({ occurrences }) =>
      range(40).map((id) => occurrences.claim(claimOn(`${id}`))),
    );
    expect(tally(await Promise.all(claims))).toEqual({ claimed: 40, busy: 120 });
  });

  it("waits for the disk even where synchronous_commit is off", async () => {
    const client = await useConnection(server, { options: "-c synchronous_commit=off" });
    const { occurrences } = createPostgresCallbackStores({ client, schema: "durable" });
    await occurrences.claim(claimOn("creates the tables"));
    // A deferred trigger sees the setting that the commit will use.
    await client.query(`
      CREATE TABLE durable.seen (setting text);
      CREATE FUNCTION durable.note() RETURNS trigger LANGUAGE plpgsql AS
        $$ BEGIN INSERT INTO durable.seen VALUES (current_setting('synchronous_commit')); RETURN NULL; END $$;
      CREATE CONSTRAINT TRIGGER note AFTER INSERT ON durable.greatwait_claims_v1
        INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION durable.note()`);

    await occurrences.claim(claimOn("a"));
    expect(await column(client, "SELECT setting FROM durable.seen")).toEqual(["on"]);
    expect(await column(client, "SHOW synchronous_commit")).toEqual(["off"]);
  });
});

it("never scans a table, even with plans made while it was empty", async () => {
  const client = await useConnection(server);
  async function exercise(id) {
    const stores = createPostgresCallbackStores({ client, schema: "plans" });
    const pair = { ...claimOn(`run:${id}`), deliveryRecordId: `delivery:${id}` };
    for (const operation of ["claim", "claim", "release", "claim", "finish", "claim"]) {
      await backendOf(stores).apply({ ...pair, operation });
    }
    await stores.occurrences.renew(claimOn(id));
    await stores.inspect(id);
    await stores.running();
  }
  async function rowsRead() {
    await client.query("SELECT pg_stat_force_next_flush()");
    const [rows] = await column(
      client,
      `SELECT (SELECT sum(seq_tup_read) FROM pg_stat_user_tables WHERE schemaname = 'plans') +
        (SELECT sum(idx_tup_read) FROM pg_stat_user_indexes WHERE schemaname = 'plans')`,
    );
    return Number(rows);
  }
  await exercise("occ_first");
  await client.query("ANALYZE plans.greatwait_claims_v1, plans.greatwait_commits_v1");
  for (const id of range(8)) await exercise(`occ_early${id}`);
  for (const table of ["claims", "commits"]) {
    await client.query(`INSERT INTO plans.greatwait_${table}_v1 (id, retain_until)
      SELECT 'run:' || n, now() + interval '1 day' FROM generate_series(1, 20000) n`);
  }

  const before = await rowsRead();
  await exercise("occ_late");
  expect((await rowsRead()) - before).toBeLessThan(200);
});
