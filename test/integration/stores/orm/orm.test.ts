// Every ORM on real PostgreSQL and MySQL, with the stores on the ORM's root object and on a driver's pool.
import { execFile } from "node:child_process";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { promisify } from "node:util";
import { sql } from "drizzle-orm";
import { drizzle } from "drizzle-orm/mysql2";
import { afterAll, beforeAll, describe, expect, it } from "vitest";
import { createMysqlCallbackStores } from "../../../../dist/mysql.js";
import * as adapters from "../../../../dist/orm.js";
import { createPostgresCallbackStores } from "../../../../dist/postgres.js";
import { backendOf } from "../../../../src/claims/shipped.js";
import { ROOT } from "../../support/prepare.js";
import { startPostgres } from "../../support/servers.js";
import { expectToFollowTheRules } from "../differential.ts";
import { claimOn, gate, receiverOn, redelivery, useServer } from "../harness.js";
import { openPool as openMysqlPool } from "../mysql/backend.js";
import { addressOf, MYSQL_SERVERS } from "../mysql/servers.js";
import { openPool as openPgPool } from "../postgres/backend.js";
import { drizzleWithPostgresJs, ORMS, POOL_SIZE } from "./orms.js";
import { generatePrismaClient } from "./prisma.js";

const prismaModules = {};
beforeAll(async () => {
  for (const provider of ["postgresql", "mysql"])
    prismaModules[provider] = await generatePrismaClient(provider);
});

const DATABASES = {
  PostgreSQL: {
    start: startPostgres,
    provider: "postgresql",
    createStores: createPostgresCallbackStores,
    addressOf: (port) => ({ host: "127.0.0.1", port, user: "postgres", database: "postgres" }),
    openPool: openPgPool,
    rowsOf: (result) => result.rows,
    orms: { ...ORMS, "Drizzle on postgres.js": drizzleWithPostgresJs },
  },
  MySQL: {
    // ORM_MYSQL="MySQL 8" or "MariaDB" runs the same tests there.
    start: MYSQL_SERVERS[process.env.ORM_MYSQL ?? "MySQL 9"],
    provider: "mysql",
    createStores: createMysqlCallbackStores,
    addressOf,
    openPool: openMysqlPool,
    rowsOf: ([rows]) => rows,
    orms: ORMS,
  },
};

let serial = 0;
const newId = () => `occ_${++serial}`;
const codeOf = (error) => error.code;

async function expectToPassAFullPool(orm, { occurrences, inspect }) {
  const gates = Array.from({ length: POOL_SIZE }, gate);
  const transactions = gates.map(({ wait }) => orm.transaction(wait));
  await Promise.all(gates.map(({ reached }) => reached));
  const claim = claimOn(newId());
  expect(await occurrences.claim(claim)).toBe("claimed");
  expect(await occurrences.renew(claim)).toBe(true);
  await occurrences.finish(claim);
  expect((await inspect(claim.id)).state).toBe("finished");
  for (const { open } of gates) open();
  await Promise.all(transactions);
}

describe.each(Object.entries(DATABASES))("%s", (_, database) => {
  const server = useServer(database.start);
  let pool = null;
  beforeAll(async () => {
    pool = await database.openPool(server.port);
    await pool.query("CREATE TABLE effects (id text)");
  });
  afterAll(() => pool.end());
  const effectsOf = async (id) =>
    database.rowsOf(await pool.query(`SELECT id FROM effects WHERE id = '${id}'`)).length;

  describe.each(Object.entries(database.orms))("%s", (name, open) => {
    let orm = null;
    beforeAll(async () => {
      const { provider } = database;
      const address = database.addressOf(server.port);
      orm = await open({ isMysql: provider === "mysql", address, prismaModule: prismaModules[provider] });
    });
    afterAll(() => orm.close());
    const storesOn = (client, options) =>
      database.createStores({ client, tablePrefix: `t${++serial}_`, ...options });
    const addEffect = async (tx, id) => await orm.run(tx, `INSERT INTO effects VALUES ('${id}')`);

    describe.each(["its root object", "a driver's pool"])("with the stores on %s", (kind) => {
      let stores = null;
      const tablePrefix = `t${++serial}_`;
      beforeAll(() => {
        stores = storesOn(kind === "its root object" ? orm.adapt(orm.root) : pool, { tablePrefix });
      });

      const charge = (delivery, beforeCommit) =>
        orm.transaction(async (tx) => {
          await stores.finishInTransaction(orm.adapt(tx), delivery);
          await addEffect(tx, delivery.occurrenceId);
          await beforeCommit?.();
        });
      const decline = () => Promise.reject(new Error("declined"));

      /** The run was not recorded, so a retry makes the first and only effect. */
      async function expectRetryToRun(id) {
        expect(await effectsOf(id)).toBe(0);
        expect(await receiverOn(stores, { handler: charge }).deliver(id)).toBe("handled");
        expect(await effectsOf(id)).toBe(1);
      }

      /** A refused commit has left nothing behind on its connection. */
      async function expectEveryConnectionToCommit() {
        const id = newId();
        await Promise.all(
          Array.from({ length: POOL_SIZE }, () => orm.transaction((tx) => addEffect(tx, id))),
        );
        expect(await effectsOf(id)).toBe(POOL_SIZE);
      }

      it("creates the tables, and commits the record with the effect", async () => {
        const id = newId();
        const { deliver } = receiverOn(stores, { handler: charge, namespace: "it's $1 ? \\ é🎉" });
        expect(await deliver(id)).toBe("handled");
        expect(await deliver(id)).toBe("duplicate_run");
        expect(await effectsOf(id)).toBe(1);
        expect(await deliver(id, redelivery(2))).toBe("handled");
        expect(await deliver(id, redelivery(2))).toBe("duplicate_run");
        expect(await effectsOf(id)).toBe(2);
      });

      it("rolls the record back with the effect", async () => {
        const id = newId();
        const handler = (delivery) => charge(delivery, decline);
        expect(await receiverOn(stores, { handler }).deliver(id)).toBe("handler_failed");
        await expectRetryToRun(id);
      });

      it("answers 500 when the handler hides a rollback", async () => {
        const id = newId();
        const { receive, sign } = receiverOn(stores, {
          handler: (delivery) => charge(delivery, decline).catch(codeOf),
        });
        expect((await receive(await sign(id))).status).toBe(500);
        await expectRetryToRun(id);
      });

      it("refuses a second transaction for the run, even one that began first", async () => {
        const id = newId();
        let results = [];
        async function handler(delivery) {
          results = await Promise.all([1, 2].map(() => charge(delivery).then(() => "committed", codeOf)));
        }
        expect(await receiverOn(stores, { handler }).deliver(id)).toBe("handled");
        expect(results.sort()).toEqual(["committed", "run_already_finished"]);
        expect(await effectsOf(id)).toBe(1);
      });

      it("refuses the root object as the transaction", async () => {
        const id = newId();
        let code = "";
        async function handler(delivery) {
          code = await stores.finishInTransaction(orm.adapt(orm.root), delivery).catch(codeOf);
        }
        expect(await receiverOn(stores, { handler }).deliver(id)).toBe("handler_failed");
        expect(code).toBe("invalid_transaction");
        await expectRetryToRun(id);
      });

      it.each([0, 1, 2, 3])(
        "records nothing when a rollback overtakes it by %i statements",
        async (statements) => {
          const id = newId();
          let forgotten = null;
          const handler = (delivery) =>
            orm.transaction(async (tx) => {
              forgotten = stores.finishInTransaction(orm.adapt(tx), delivery);
              for (let count = 0; count < statements; count++) await addEffect(tx, id);
              await decline();
            });
          expect(await receiverOn(stores, { handler }).deliver(id)).toBe("handler_failed");
          await forgotten.catch(codeOf);
          await sleep(20);
          await expectRetryToRun(id);
        },
      );

      it.each([0, 1, 2])(
        "loses none of the handler's statements, sent beside it from %i ms on",
        async (ms) => {
          const id = newId();
          async function addEffects(tx) {
            if (ms) await sleep(ms);
            for (let count = 0; count < 10; count++) await addEffect(tx, id);
          }
          const handler = (delivery) =>
            orm.transaction((tx) =>
              Promise.all([stores.finishInTransaction(orm.adapt(tx), delivery), addEffects(tx)]),
            );
          expect(await receiverOn(stores, { handler }).deliver(id)).toBe("handled");
          expect(await effectsOf(id)).toBe(10);
        },
      );

      it("records nothing in a transaction that the server has already rolled back", async () => {
        const id = newId();
        const handler = (delivery) =>
          orm.transaction(async (tx) => {
            await addEffect(tx, id);
            // As MySQL does after a deadlock, unknown to the ORM.
            await orm.run(tx, "ROLLBACK");
            await stores.finishInTransaction(orm.adapt(tx), delivery);
          });
        expect(await receiverOn(stores, { handler }).deliver(id)).toBe("handler_failed");
        await expectRetryToRun(id);
      });

      describe.each(["before", "after"])("when it is called %s the effect, with no await", (order) => {
        let forgotten = null;
        const handler = (delivery) =>
          orm.transaction(async (tx) => {
            if (order === "after") await addEffect(tx, delivery.occurrenceId);
            forgotten = stores.finishInTransaction(orm.adapt(tx), delivery);
            if (order === "before") await addEffect(tx, delivery.occurrenceId);
          });

        it("commits the record with the effect", async () => {
          const id = newId();
          const { deliver } = receiverOn(stores, { handler });
          expect(await deliver(id)).toBe("handled");
          expect(await deliver(id)).toBe("duplicate_run");
          expect(await effectsOf(id)).toBe(1);
        });

        it("commits no second effect", async () => {
          const id = newId();
          const twice = (delivery) => charge(delivery).then(() => handler(delivery).catch(codeOf));
          expect(await receiverOn(stores, { handler: twice }).deliver(id)).toBe("handled");
          expect(await forgotten.catch(codeOf)).toBe("run_already_finished");
          expect(await effectsOf(id)).toBe(1);
          await expectEveryConnectionToCommit();
        });
      });

      it("commits no second effect when run_already_finished is swallowed", async () => {
        const id = newId();
        let code = "";
        async function handler(delivery) {
          await charge(delivery);
          const second = orm.transaction(async (tx) => {
            await addEffect(tx, id);
            code = await stores.finishInTransaction(orm.adapt(tx), delivery).catch(codeOf);
            await addEffect(tx, id).catch(codeOf);
          });
          await second.catch(codeOf);
        }
        expect(await receiverOn(stores, { handler }).deliver(id)).toBe("handled");
        expect(code).toBe("run_already_finished");
        expect(await effectsOf(id)).toBe(1);
        await expectEveryConnectionToCommit();
      });

      it("commits the record from a nested transaction with no await, and only once", async () => {
        const id = newId();
        const chargeNested = (delivery) =>
          orm.transaction(async (outer) => {
            await addEffect(outer, id);
            await orm.nested(outer, async (tx) => void stores.finishInTransaction(orm.adapt(tx), delivery));
          });
        const handler = (delivery) => chargeNested(delivery).then(() => chargeNested(delivery).catch(codeOf));
        expect(await receiverOn(stores, { handler }).deliver(id)).toBe("handled");
        expect(await effectsOf(id)).toBe(1);
        await expectEveryConnectionToCommit();
      });

      it("records nothing when a nested transaction rolls back ahead of it, and the outer one commits", async () => {
        const id = newId();
        const handler = (delivery) =>
          orm.transaction(async (outer) => {
            const nested = orm.nested(outer, async (tx) => {
              await addEffect(tx, id);
              await Promise.all([stores.finishInTransaction(orm.adapt(tx), delivery), decline()]);
            });
            await nested.catch(codeOf);
          });
        expect(await receiverOn(stores, { handler }).deliver(id)).toBe("handler_failed");
        await expectRetryToRun(id);
      });

      it("commits the record with no await in a worker that has never used its stores", async () => {
        const id = newId();
        const worker = database.createStores({ client: pool, tablePrefix });
        const handler = (delivery) =>
          orm.transaction(async (tx) => {
            await addEffect(tx, id);
            worker.finishInTransaction(orm.adapt(tx), delivery);
          });
        expect(await receiverOn(stores, { handler }).deliver(id)).toBe("handled");
        expect(await effectsOf(id)).toBe(1);
      });

      it("does not deadlock when transactions fill the pool", async () => {
        const { deliver } = receiverOn(stores, { handler: charge, storeTimeoutMs: 30_000 });
        const codes = await Promise.all(Array.from({ length: 3 * POOL_SIZE }, () => deliver(newId())));
        expect(new Set(codes)).toEqual(new Set(["handled"]));
      });
    });

    it("follows the claim rules on its root object", async () => {
      await expectToFollowTheRules(backendOf(storesOn(orm.adapt(orm.root))), 1);
    });

    // The other ORMs show no pool.
    if (/^(Drizzle|TypeORM)$/.test(name)) {
      it("renews and finishes on its root object while transactions fill the pool", async () => {
        await expectToPassAFullPool(orm, storesOn(orm.adapt(orm.root)));
      });
    }

    if (name === "TypeORM") {
      it("lets the calls of one turn share a round trip", async () => {
        const { occurrences } = storesOn(orm.adapt(orm.root), { tablePrefix: "batch_" });
        await occurrences.claim(claimOn(newId()));
        const ids = Array.from({ length: 20 }, newId);
        await Promise.all(ids.map((id) => occurrences.finish(claimOn(id))));
        // One statement sees one time.
        const table = `${database.provider === "mysql" ? "" : "greatwait."}batch_claims_v1`;
        const times = await pool.query(`SELECT DISTINCT retain_until FROM ${table} WHERE automatic_finished`);
        expect(database.rowsOf(times)).toHaveLength(1);
      });

      it("follows its pool through destroy() and initialize(), whenever the stores were made", async () => {
        const madeAfter = storesOn(orm.adapt(orm.root));
        await madeAfter.inspect(newId());
        await orm.root.destroy();
        const madeBefore = storesOn(orm.adapt(orm.root));
        for (const stores of [madeAfter, madeBefore]) await expect(stores.inspect(newId())).rejects.toThrow();
        await orm.root.initialize();
        for (const stores of [madeAfter, madeBefore]) {
          await expectToPassAFullPool(orm, stores);
          const handler = (delivery) =>
            orm.transaction((tx) => stores.finishInTransaction(orm.adapt(tx), delivery));
          expect(await receiverOn(stores, { handler }).deliver(newId())).toBe("handled");
        }
      });
    }

    it("does not commit a transaction that is given as the client", async () => {
      const id = newId();
      let code = "";
      const attempt = orm.transaction(async (tx) => {
        await addEffect(tx, id);
        code = await storesOn(orm.adapt(tx)).occurrences.claim(claimOn(id)).catch(codeOf);
        throw new Error("roll back");
      });
      await expect(attempt).rejects.toThrow("roll back");
      expect(code).toBe("shared_connection");
      expect(await effectsOf(id)).toBe(0);
    });

    it("is refused by the other adapters, and by the stores unless adapted", async () => {
      const own = `from${name.split(" ")[0]}`.toLowerCase();
      const others = Object.entries(adapters).filter(([adapter]) => adapter.toLowerCase() !== own);
      expect(others).toHaveLength(5);
      const check = (object) => {
        for (const [adapter, adapt] of others)
          expect(() => adapt(object)).toThrow(`The argument of ${adapter} must be`);
        expect(() => storesOn(object)).toThrow(new RegExp(`Wrap it with ${own}`, "i"));
      };
      check(orm.root);
      await orm.transaction(async (tx) => check(tx));
    });
  });
});

it("refuses Drizzle on one MySQL connection as the client", () => {
  const connection = { query() {}, beginTransaction() {} };
  const client = adapters.fromDrizzle(drizzle({ client: connection }), sql);
  expect(() => createMysqlCallbackStores({ client })).toThrow("client must be a pool, not one connection");
});

it("has types that take each ORM's own objects, and no others", async () => {
  const tsc = join(ROOT, "node_modules", "typescript", "bin", "tsc");
  const result = await promisify(execFile)(process.execPath, [tsc, "-p", import.meta.dirname]).catch(
    (error) => error,
  );
  expect(result.stdout).toBe("");
  expect(result.code).toBeUndefined();
});
