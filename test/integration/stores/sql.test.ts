import { setTimeout as sleep } from "node:timers/promises";
import { describe, expect, it } from "vitest";
import { reportCallbackCompletion } from "../../../dist/index.js";
import { createPostgresCallbackStores, postgresCallbackSchema } from "../../../dist/postgres.js";
import { createSqliteCallbackStores, sqliteCallbackSchema } from "../../../dist/sqlite.js";
import { checkCallbackStores } from "../../../dist/testing.js";
import { BACKENDS } from "./backends.js";
import { claimOn, receiverOn, redelivery, useServer, useStores } from "./harness.js";

const POSTGRES = {
  create: (client, options) => createPostgresCallbackStores({ client, ...options }),
  migrate: ({ query }, options) => query(postgresCallbackSchema(options)),
};
const SQLITE = {
  create: (database, options) => createSqliteCallbackStores({ database, ...options }),
  migrate: ({ client }, options) => client.exec(sqliteCallbackSchema(options)),
};
const embedded = () => ({ path: ":memory:" });
const completion = {
  token: "token",
  url: "https://greatwait.invalid/done",
  deadline: "2100-01-01T00:00:00Z",
};

describe.each([
  ["pg", BACKENDS.PostgreSQL.start, POSTGRES],
  ["postgres.js", BACKENDS.PgBouncer.start, POSTGRES],
  ["postgres.js 3", BACKENDS.PostgreSQL.start, POSTGRES],
  ["PGlite", embedded, POSTGRES],
  ["node:sqlite", embedded, SQLITE],
])("%s", (driver, start, { create, migrate }) => {
  const server = useServer(start);

  async function setUp() {
    const opened = await useStores(server, driver);
    await opened.query(`CREATE TABLE ${opened.prefix}effects (id text)`);
    const count = async (table) => (await opened.query(`SELECT id FROM ${opened.prefix}${table}`)).length;
    return { ...opened, count };
  }

  it("works from the exported SQL with createTables: false, and not before", async () => {
    const opened = await setUp();
    const options = { tablePrefix: opened.prefix.toUpperCase() };
    const stores = create(opened.client, { ...options, createTables: false });
    await expect(stores.replay.claim(claimOn("a"))).rejects.toThrow(/does not exist|no such table/);

    await migrate(opened, options);
    await migrate(opened, options);
    expect((await checkCallbackStores(stores, { leaseMs: 3000 })).length).toBeGreaterThan(30);
  });

  it("refuses options that are wrong, by name", async () => {
    const { client } = await setUp();
    for (const tablePrefix of ["a; DROP TABLE b", "1a", "a.b", "x".repeat(41), 7]) {
      expect(() => create(client, { tablePrefix })).toThrow(/^tablePrefix must be/);
    }
    expect(() => create(client, { createTables: "false" })).toThrow(/^createTables must be/);
    expect(() => create(new (class MongoClient {})())).toThrow(/must be .* not MongoClient/);
    expect(() => create(undefined)).toThrow(/must be .* not undefined/);
  });

  it("sweeps expired rows a bounded number at a time, but none that is retained or leased", async () => {
    const { client, stores, prefix, count } = await setUp();
    await stores.occurrences.finish(claimOn("kept", { retainMs: Infinity }));
    await stores.occurrences.claim(claimOn("leased", { retainMs: 1 }));
    await Promise.all(
      Array.from({ length: 1500 }, (_, id) => stores.replay.finish(claimOn(`${id}`, { retainMs: 1 }))),
    );
    await sleep(20);

    // An instance sweeps with its first claim.
    const sweep = () => create(client, { tablePrefix: prefix }).occurrences.claim(claimOn("kept"));
    expect(await sweep()).toBe("finished");
    expect(await count("claims_v1")).toBe(502);
    expect(await sweep()).toBe("finished");
    expect(await count("claims_v1")).toBe(2);
  });

  it("takes a burst of more batches than it has connections", async () => {
    const { stores, count } = await setUp();
    for (const round of [1, 2, 3]) {
      await Promise.all(
        Array.from({ length: 2000 }, (_, id) => stores.replay.finish(claimOn(`${round}:${id}`))),
      );
    }
    expect(await count("claims_v1")).toBe(6000);
  });

  describe("finishInTransaction", () => {
    it("keeps the run finished when the handler throws after its commit", async () => {
      const { stores, commit, count } = await setUp();
      const { deliver } = receiverOn(stores, {
        handler: (delivery) => commit(delivery, "a").then(() => Promise.reject(new Error("too late"))),
      });
      expect(await deliver("occ_a")).toBe("handled");
      expect(await deliver("occ_a")).toBe("duplicate_run");
      expect(await count("effects")).toBe(1);
    });

    it("records nothing when the transaction rolls back", async () => {
      const { stores, commit, count } = await setUp();
      const refuse = () => {
        throw new Error("card declined");
      };
      const { deliver } = receiverOn(stores, {
        handler: (d) => commit(d, "a", d.attempt === 1 ? refuse : undefined),
      });
      expect(await deliver("occ_a")).toBe("handler_failed");
      expect(await deliver("occ_a", { attempt: 2 })).toBe("handled");
      expect(await count("effects")).toBe(1);
    });

    it("leaves the lease with a handler that goes on after its commit", async () => {
      const { stores, commit } = await setUp();
      const answers = [];
      const { deliver } = receiverOn(stores, {
        async handler(delivery) {
          await commit(delivery, "a");
          answers.push(await stores.occurrences.claim(claimOn("occ_a", { redeliveryAttempt: 2 })));
        },
      });
      expect(await deliver("occ_a")).toBe("handled");
      expect(answers).toEqual(["busy"]);
    });

    it.each([
      { strictOnceOnly: false, expected: ["committed", "refused", "committed", "refused", "refused"] },
      { strictOnceOnly: true, expected: ["committed", "refused", "refused", "refused", "refused"] },
    ])(
      "applies the duplicate rules to queued copies (strict: $strictOnceOnly)",
      async ({ strictOnceOnly, expected }) => {
        const { stores, commit, count } = await setUp();
        const queue = [];
        const { deliver } = receiverOn(stores, {
          strictOnceOnly,
          namespace: "tenant's",
          async handler(delivery) {
            queue.push(JSON.stringify(delivery.completion));
            delivery.defer();
          },
        });
        // Each job is reported failed, so that the next is queued too; then all of them run after all.
        for (const fields of [{}, {}, redelivery(10), redelivery(10), redelivery(9)]) {
          expect(await deliver("occ_a", { completion, ...fields })).toBe("deferred");
          await reportCallbackCompletion(JSON.parse(queue.at(-1)), "failed", {
            stores,
            fetch: async () => new Response(),
          });
        }
        const results = [];
        for (const job of queue) {
          const refused = (error) => (error.code === "run_already_finished" ? "refused" : error);
          results.push(await commit(JSON.parse(job), "a").then(() => "committed", refused));
        }
        expect(results).toEqual(expected);
        expect(await count("effects")).toBe(expected.filter((result) => result === "committed").length);
      },
    );

    it("refuses a run that finished without a transaction", async () => {
      const { stores, commit, count } = await setUp();
      const deliveries = [];
      await receiverOn(stores, { handler: (delivery) => deliveries.push(delivery) }).deliver("occ_a");
      await expect(commit(deliveries[0], "a")).rejects.toMatchObject({ code: "run_already_finished" });
      expect(await count("effects")).toBe(0);
    });

    it("refuses to record outside a transaction, or what is no run", async () => {
      const { client, stores, commit } = await setUp();
      const { deliver, events, runs } = receiverOn(stores, {
        handler: (d) => stores.finishInTransaction(client, d),
      });
      expect(await deliver("occ_a")).toBe("handler_failed");
      expect(events[0].error.code).toBe("invalid_transaction");
      expect(await deliver("occ_a")).toBe("handler_failed");
      expect(runs).toHaveLength(2);
      await expect(commit(completion, "a")).rejects.toMatchObject({ code: "invalid_completion" });
    });
  });
});
