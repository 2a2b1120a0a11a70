import { PGlite } from "@electric-sql/pglite";
import pg from "pg";
import { afterAll, describe, expect, it, onTestFinished, vi } from "vitest";
import { reportCallbackCompletion } from "../../../../dist/index.js";
import { createPostgresCallbackStores } from "../../../../dist/postgres.js";
import { until } from "../../support/processes.js";
import { startPostgres } from "../../support/servers.js";
import { claimOn, receiverOn, useServer, useStores } from "../harness.js";
import { inTransaction } from "./backend.js";
import { freshName, range, tally, useConnection, usePool, wrapped } from "./support.js";

const server = useServer(startPostgres);
const ignore = () => {};
const declined = () => Promise.reject(new Error("card declined"));

/** Stores, a table of effects, and counts of what has been committed. */
async function setUp(driver = "pg") {
  const opened = await useStores(server, driver);
  const { prefix, query } = opened;
  await query(`CREATE TABLE ${prefix}effects (id text)`);
  const count = async (table) => (await query(`SELECT id FROM ${prefix}${table}`)).length;
  return {
    ...opened,
    charge: `INSERT INTO ${prefix}effects VALUES ('charge')`,
    committed: async () => ({ effects: await count("effects"), records: await count("commits_v1") }),
  };
}

describe("a transaction that does not commit the record", () => {
  // Each is the inside of a transaction. `record(tx)` calls finishInTransaction.
  it.each([
    ["work beside it rejects at once", ({ tx, record }) => Promise.all([record(tx), declined()])],
    [
      "the await is forgotten, and the work throws",
      ({ tx, record }) => {
        record(tx);
        return declined();
      },
    ],
    [
      "a rollback comes between its statements",
      ({ tx, record }) => {
        const query = (text, values) => Promise.all([tx.query(text, values), tx.query("ROLLBACK; BEGIN")]);
        return record({ query: async (text, values) => (await query(text, values))[0] }).catch(ignore);
      },
    ],
    [
      "a failed statement is swallowed",
      async ({ tx, record }) => {
        await record(tx);
        await tx.query("SELECT 1 / 0").catch(ignore);
      },
    ],
    [
      "its savepoint is rolled back",
      async ({ tx, record }) => {
        await tx.query("SAVEPOINT s");
        await record(tx);
        await tx.query("ROLLBACK TO s");
      },
    ],
    ["the pool is passed in its place", ({ record, otherPool }) => record(otherPool).catch(ignore)],
  ])("gets 500, and its retry runs: %s", async (_, inside) => {
    const { client, stores, commit, committed } = await setUp();
    const otherPool = await usePool(server);
    const { deliver } = receiverOn(stores, {
      async handler(delivery) {
        if (delivery.attempt === 2) return commit(delivery, "charge");
        const record = (tx) => stores.finishInTransaction(tx, delivery);
        await inTransaction(client, (tx) => inside({ tx, record, otherPool })).catch(ignore);
      },
    });

    expect(await deliver("occ_a")).toBe("handler_failed");
    expect(await committed()).toEqual({ effects: 0, records: 0 });
    expect(await deliver("occ_a", { attempt: 2 })).toBe("handled");
    expect(await committed()).toEqual({ effects: 1, records: 1 });
  });

  it.each(["postgres.js", "postgres.js 3"])(
    "gets 500 through %s, when work beside it rejects",
    async (driver) => {
      const { client, stores, committed } = await setUp(driver);
      const { deliver } = receiverOn(stores, {
        handler: (delivery) =>
          client
            .begin((tx) => Promise.all([stores.finishInTransaction(tx, delivery), declined()]))
            .catch(ignore),
      });
      const codes = await Promise.all(range(30).map((id) => deliver(`occ_${id}`)));
      expect(tally(codes)).toEqual({ handler_failed: 30 });
      expect(await committed()).toEqual({ effects: 0, records: 0 });
    },
  );

  it.each(["defer(work)", "a queue worker"])("is never reported as a success by %s", async (form) => {
    const { stores, commit } = await setUp();
    const reports = [];
    const fetch = async (_, { body }) => {
      reports.push(JSON.parse(body).status);
      return new Response();
    };
    vi.stubGlobal("fetch", fetch);
    onTestFinished(() => void vi.unstubAllGlobals());
    const rollBack = (run) => commit(run, "charge", declined).catch(ignore);
    let job = null;
    const { deliver } = receiverOn(stores, {
      handler(delivery) {
        if (form === "defer(work)") return delivery.defer(() => rollBack(delivery));
        job = JSON.parse(JSON.stringify(delivery.completion));
        delivery.defer();
      },
    });
    const completion = {
      token: "token",
      url: "https://greatwait.invalid/",
      deadline: "2100-01-01T00:00:00Z",
    };
    expect(await deliver("occ_a", { completion })).toBe("deferred");
    if (job) {
      await rollBack(job);
      await reportCallbackCompletion(job, "succeeded", { stores }).catch(ignore);
    } else {
      await until("the report", () => reports.length > 0);
    }

    expect(reports).not.toContain("succeeded");
    expect(await stores.inspect("occ_a")).toMatchObject({ automaticFinished: false });
  });
});

describe("a transaction that commits", () => {
  it.each(["pg", "postgres.js", "postgres.js 3"])(
    "holds the record even if the await is forgotten: %s",
    async (driver) => {
      const { client, stores, charge, committed } = await setUp(driver);
      const begin = (work) => (driver === "pg" ? inTransaction(client, work) : client.begin(work));
      const { deliver } = receiverOn(stores, {
        handler: (delivery) =>
          begin(async (tx) => {
            await (tx.unsafe ?? tx.query).call(tx, charge);
            stores.finishInTransaction(tx, delivery);
          }),
      });
      expect([await deliver("occ_a"), await deliver("occ_a")]).toEqual(["handled", "duplicate_run"]);
      expect(await committed()).toEqual({ effects: 1, records: 1 });
    },
  );

  it("cannot add a second effect by swallowing run_already_finished", async () => {
    const { client, stores, charge, committed } = await setUp();
    const errors = [];
    const chargeOnce = (delivery) =>
      inTransaction(client, async (tx) => {
        await tx.query(charge);
        await stores.finishInTransaction(tx, delivery).catch(({ code }) => errors.push(code));
      });
    const handler = (delivery) => Promise.all(range(6).map(() => chargeOnce(delivery)));

    expect(await receiverOn(stores, { handler }).deliver("occ_a")).toBe("handled");
    expect(tally(errors)).toEqual({ run_already_finished: 5 });
    expect(await committed()).toEqual({ effects: 1, records: 1 });
  });

  it("can hold two runs at once, through a client that reorders statements and stores that were never used", async () => {
    const { client, stores, prefix, committed } = await setUp();
    const deliveries = [];
    const { deliver } = receiverOn(stores, {
      handler(delivery) {
        deliveries.push(delivery);
        return declined();
      },
    });
    await Promise.all([deliver("occ_a"), deliver("occ_b")]);
    const unused = createPostgresCallbackStores({ client, tablePrefix: prefix });

    await inTransaction(client, (tx) => {
      let delayMs = 60;
      async function query(text, values) {
        delayMs = Math.max(0, delayMs - 20);
        await new Promise((resolve) => setTimeout(resolve, delayMs));
        return tx.query(text, values);
      }
      return Promise.all(
        [stores, unused].map((each, index) => each.finishInTransaction({ query }, deliveries[index])),
      );
    });
    expect(await committed()).toMatchObject({ records: 2 });
  });

  it.each([
    ["in their schema", "greatwait", "handled"],
    ["on the search path", "public", "handled"],
    ["missing", undefined, "Run the SQL of postgresCallbackSchema()"],
  ])("needs no await on stores that were never used, whose tables are %s", async (_, schema, expected) => {
    const client = await usePool(server);
    const tablePrefix = freshName();
    const stores = createPostgresCallbackStores({ client, schema, tablePrefix });
    const unused = createPostgresCallbackStores({ client, tablePrefix: schema ? tablePrefix : freshName() });
    let forgotten = null;
    const handler = (delivery) =>
      inTransaction(client, (tx) => {
        forgotten = unused.finishInTransaction(tx, delivery);
      });
    const code = await receiverOn(stores, { handler, namespace: "it's $1 $commit$ \\" }).deliver("occ_a");
    expect(schema ? code : await forgotten.catch((error) => error.message)).toContain(expected);
  });

  it("has its record swept once that expires", async () => {
    const { client, stores, commit, prefix, committed } = await setUp();
    await receiverOn(stores, { handler: (delivery) => commit(delivery, "a"), retainMs: 500 }).deliver(
      "occ_a",
    );
    await until("the sweep", async () => {
      await createPostgresCallbackStores({ client, tablePrefix: prefix }).replay.claim(claimOn("a"));
      return (await committed()).records === 0;
    });
    expect(await committed()).toEqual({ effects: 1, records: 0 });
  });

  it("delays no other occurrence, nor a sweep or a new instance, while it is open", async () => {
    const { client, stores, commit, prefix } = await setUp();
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
    const ids = ["occ_slow", ...range(20).map((id) => `occ_${id}`)];
    expect(tally(await Promise.all(ids.map((id) => deliver(id))))).toEqual({ in_progress: 1, handled: 20 });
    mayCommit.resolve();
    expect(await slow).toBe("handled");
  });
});

describe("stores on a lone connection", () => {
  const pglite = new PGlite();
  afterAll(() => pglite.close());
  const usePg = () => useConnection(server);
  const itself = (client) => client;

  it("work, but refuse to record a run on that same connection", async () => {
    const client = await usePg();
    const stores = createPostgresCallbackStores({ client, tablePrefix: freshName() });
    expect(await receiverOn(stores).deliver("occ_plain")).toBe("handled");

    const { deliver, events } = receiverOn(stores, {
      async handler(delivery) {
        await client.query("BEGIN");
        await stores.finishInTransaction(client, delivery).finally(() => client.query("ROLLBACK"));
      },
    });
    expect(await deliver("occ_a")).toBe("handler_failed");
    expect(events[0].error.code).toBe("shared_connection");
  });

  it.each([
    ["pg, before any write", usePg, itself, false],
    ["pg", usePg, itself, true],
    ["PGlite, before any write", () => pglite, itself, false],
    ["PGlite", () => pglite, itself, true],
    ["a wrapper", usePg, wrapped, true],
  ])("fail inside a transaction on it, and leave that intact: %s", async (_, open, wrap, writeFirst) => {
    const client = await open();
    const prefix = freshName();
    const stores = createPostgresCallbackStores({ client: wrap(client), tablePrefix: prefix });
    await stores.replay.claim(claimOn("creates the tables"));
    await client.query(`CREATE TABLE ${prefix}charges (id int)`);
    const charge = () => client.query(`INSERT INTO ${prefix}charges VALUES (1)`);

    await client.query("BEGIN");
    if (writeFirst) await charge();
    await expect(stores.occurrences.finish(claimOn("a"))).rejects.toMatchObject({
      code: "shared_connection",
    });
    await expect(stores.inspect("occ_a")).rejects.toMatchObject({ code: "shared_connection" });
    if (!writeFirst) await charge();
    await client.query("COMMIT");

    expect((await client.query(`SELECT id FROM ${prefix}charges`)).rows).toHaveLength(1);
    expect(await stores.occurrences.claim(claimOn("b"))).toBe("claimed");
  });

  it("are refused if the connection cannot tell whether it is in a transaction", () => {
    const client = Object.assign(new pg.Client(), { getTransactionStatus: undefined });
    expect(() => createPostgresCallbackStores({ client })).toThrow(/^client must be a pool/);
  });

  it("share PGlite with many transactions that go through transaction()", async () => {
    const stores = createPostgresCallbackStores({ client: pglite, tablePrefix: freshName() });
    const { deliver } = receiverOn(stores, {
      handler: (delivery) => pglite.transaction((tx) => stores.finishInTransaction(tx, delivery)),
      storeTimeoutMs: 60_000,
    });
    const staggered = (id) =>
      new Promise((resolve) => setTimeout(resolve, id * 2)).then(() => deliver(`occ_${id}`));
    expect(tally(await Promise.all(range(60).map(staggered)))).toEqual({ handled: 60 });
  });
});
