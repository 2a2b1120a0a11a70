// What is particular to MySQL and MariaDB. The cross-backend tests cover the rest.
// MYSQL_RECORDS=1000000 runs the test of a large table at full size.
import { AsyncLocalStorage } from "node:async_hooks";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { connect, createServer } from "node:net";
import { setTimeout as sleep } from "node:timers/promises";
import callbackMysql from "mysql2";
import { describe, expect, it, onTestFinished } from "vitest";
import { createMysqlCallbackStores, mysqlCallbackSchema } from "../../../../dist/mysql.js";
import { backendOf } from "../../../../src/claims/shipped.js";
import { until } from "../../support/processes.js";
import { expectToFollowTheRules } from "../differential.ts";
import { claimOn, gate, receiverOn, redelivery, useServer, useStores } from "../harness.js";
import { inTransaction, openPool } from "./backend.js";
import { addressOf, MYSQL_SERVERS } from "./servers.js";

const DRIVERS = ["mysql2", "a mysql2 wrapper"];
const ids = (count, stem = "occ") => Array.from({ length: count }, (_, index) => `${stem}_${index}`);
const codeOf = (error) => error.code;

/** A loopback proxy that keeps the text of each query. */
async function useWiretap(port) {
  const COM_QUERY = 3;
  const queries = [];
  const proxy = createServer((client) => {
    const upstream = connect(port, "127.0.0.1");
    client.on("data", (packet) => {
      if (packet[3] === 0 && packet[4] === COM_QUERY) queries.push(packet.toString("latin1", 5));
    });
    client.pipe(upstream).pipe(client);
    for (const socket of [client, upstream]) socket.on("error", () => {});
  }).listen(0, "127.0.0.1");
  await once(proxy, "listening");
  onTestFinished(() => void proxy.close());

  /** The round trips that `action` makes, apart from a new connection's set-up and the sweep of each second. */
  async function tripsOf(action) {
    queries.length = 0;
    await action();
    return queries.filter((text) => !/SET SESSION|SKIP LOCKED/.test(text)).length;
  }
  return { port: proxy.address().port, tripsOf };
}

describe.each(Object.entries(MYSQL_SERVERS))("%s", (serverName, start) => {
  const server = useServer(start);

  async function usePool(options) {
    const pool = await openPool(server.port, options);
    onTestFinished(() => pool.end());
    return pool;
  }

  /** A connection inside a transaction, which is rolled back when the test ends. */
  async function useTransaction() {
    const connection = await (await usePool()).getConnection();
    await connection.beginTransaction();
    return connection;
  }

  /** Stores whose table exists, beside an empty table of effects. */
  async function useReadyStores(driver, overrides) {
    const opened = await useStores(server, driver, overrides);
    await opened.query(`CREATE TABLE ${opened.prefix}effects (id text)`);
    await opened.stores.inspect("occ_0");
    const effects = async () => (await opened.query(`SELECT id FROM ${opened.prefix}effects`)).length;
    return { ...opened, effects, table: `${opened.prefix}claims_v1` };
  }

  it.each([
    ["mysql2", { fresh: 2, retried: 1, replayed: 1 }],
    ["a mysql2 wrapper", { fresh: 3, retried: 2, replayed: 1 }],
  ])("makes few round trips through %s", async (driver, expected) => {
    const { port, tripsOf } = await useWiretap(server.port);
    const { stores } = await useStores({ port }, driver);
    const { deliver, receive, sign, runs } = receiverOn(stores);
    await deliver("occ_warm");

    const request = await sign("occ_1");
    expect({
      fresh: await tripsOf(() => receive(request)),
      retried: await tripsOf(() => deliver("occ_1")),
      replayed: await tripsOf(() => receive(request)),
    }).toEqual(expected);
    expect(runs).toEqual(["occ_warm", "occ_1"]);
  });

  it("answers a retry in one round trip after a transaction, and still runs a later redelivery", async () => {
    const { port, tripsOf } = await useWiretap(server.port);
    const { stores, commit, query, prefix } = await useStores({ port }, "mysql2");
    await query(`CREATE TABLE ${prefix}effects (id text)`);
    const { deliver } = receiverOn(stores, { handler: (delivery) => commit(delivery, "occ_1") });

    for (const attempt of [undefined, redelivery(1), redelivery(2)]) {
      expect(await deliver("occ_1", attempt)).toBe("handled");
      // As if the worker had died after its commit: only the transaction's record is left.
      await query(`DELETE FROM ${prefix}claims_v1 WHERE id = 'run:occ_1'`);
      expect(await tripsOf(async () => expect(await deliver("occ_1", attempt)).toBe("duplicate_run"))).toBe(
        1,
      );
    }
    expect(await query(`SELECT id FROM ${prefix}effects`)).toHaveLength(3);
  });

  it("lets the calls of one turn share a round trip", async () => {
    const { port, tripsOf } = await useWiretap(server.port);
    const { occurrences, inspect } = (await useStores({ port }, "mysql2")).stores;
    await inspect("occ_warm");
    const claims = ids(64).map((id) => claimOn(id));
    expect(await tripsOf(() => Promise.all(claims.map(occurrences.claim)))).toBe(1);
    expect(await tripsOf(() => Promise.all(claims.map(occurrences.finish)))).toBe(1);
  });

  it.each([
    ["a wrapper", (pick) => ({ query: (text, values) => pick().query(text, values) })],
    ["a proxy", (pick, pool) => new Proxy(pool, { get: (_, name) => (pick() ?? pool)[name] })],
  ])("keeps each call in its caller's context through %s", async (kind, wrap) => {
    const admin = await usePool();
    const pools = [];
    for (const database of ids(2, kind.slice(2))) {
      await admin.query(`CREATE DATABASE ${database}`);
      pools.push(await usePool({ database }));
    }
    const tenant = new AsyncLocalStorage();
    const { occurrences } = createMysqlCallbackStores({ client: wrap(() => tenant.getStore(), admin) });
    await Promise.all(
      ids(10).map((id, index) => tenant.run(pools[index % 2], () => occurrences.finish(claimOn(id)))),
    );
    for (const pool of pools)
      expect((await pool.query("SELECT id FROM greatwait_claims_v1"))[0]).toHaveLength(5);
  });

  describe("clients", () => {
    async function expectToWork({ stores, commit, effects }) {
      const handler = (delivery) => commit(delivery, delivery.occurrenceId);
      const { deliver } = receiverOn(stores, { handler, namespace: 'it\'s "?" \\ :name é🎉' });
      const codes = [await deliver("occ_1"), await deliver("occ_1"), await deliver("occ_1", redelivery(2))];
      expect(codes).toEqual(["handled", "duplicate_run", "handled"]);
      expect(await effects()).toBe(2);
    }

    it.each([
      { rowsAsArray: true, namedPlaceholders: true },
      { supportBigNumbers: true, bigNumberStrings: true, decimalNumbers: true, dateStrings: true },
      { typeCast: false },
      { typeCast: (field) => field.string()?.toLowerCase() },
      { nestTables: true, charset: "latin1", timezone: "+05:30" },
      { flags: ["-FOUND_ROWS"], compress: true },
      { connectionLimit: 1, waitForConnections: false, maxIdle: 0 },
    ])("works on a pool with %o", async (poolOptions) => {
      await expectToWork(await useReadyStores("mysql2", { poolOptions }));
    });

    // Version 1 cannot log in to MySQL 8 or later.
    it.each(["mysql2-v2", ...(serverName === "MariaDB" ? ["mysql2-v1"] : [])])(
      "works on %s",
      async (name) => {
        await expectToWork(await useReadyStores("mysql2", { name }));
      },
    );

    it("works on a callback pool", async () => {
      const pool = callbackMysql.createPool(addressOf(server.port));
      onTestFinished(() => pool.promise().end());
      expect(
        await receiverOn(createMysqlCallbackStores({ client: pool, tablePrefix: "cb_" })).deliver("occ_1"),
      ).toBe("handled");
    });

    it.each(DRIVERS)("follows the claim rules through %s in a lax session", async (driver) => {
      const { pool, stores } = await useStores(server, driver);
      const lax = "SET sql_mode = 'NO_BACKSLASH_ESCAPES,ANSI_QUOTES,PIPES_AS_CONCAT', time_zone = '-09:00'";
      pool.on("connection", (connection) => connection.query(lax));
      await expectToFollowTheRules(backendOf(stores), 2);
    });

    it.each(DRIVERS)(
      "has one winner for each ended lease outside strict mode, through %s",
      async (driver) => {
        const rivals = [];
        for (const _ of [1, 2, 3]) {
          const { pool, stores } = await useStores(server, driver, {
            prefix: `lax${DRIVERS.indexOf(driver)}_`,
          });
          pool.on("connection", (connection) => connection.query("SET sql_mode = ''"));
          rivals.push(stores.occurrences);
        }
        for (const id of ids(10)) {
          await rivals[0].finish(claimOn(id, { redeliveryAttempt: 2 }));
          const answers = await Promise.all(rivals.map((rival) => rival.claim(claimOn(id))));
          expect(answers.sort()).toEqual(["busy", "busy", "claimed"]);
        }
      },
    );

    it("commits its own writes when the pool's sessions have autocommit off, or else refuses", async () => {
      const [own, wrapped] = [await useStores(server, DRIVERS[0]), await useStores(server, DRIVERS[1])];
      for (const { pool } of [own, wrapped])
        pool.on("connection", (connection) => connection.query("SET autocommit = 0"));
      await own.stores.occurrences.finish(claimOn("occ_1"));
      expect(await own.query(`SELECT id FROM ${own.prefix}claims_v1`)).toHaveLength(1);
      expect(await wrapped.stores.occurrences.claim(claimOn("occ_1")).catch(codeOf)).toBe(
        "shared_connection",
      );
    });

    it("refuses one connection as the client, and a pool, a wrapper or a callback connection as the transaction", async () => {
      const { pool, stores } = await useReadyStores("mysql2");
      const connection = await useTransaction();
      expect(() => createMysqlCallbackStores({ client: connection })).toThrow(
        "client must be a pool, not one connection (PromisePoolConnection)",
      );
      const codes = [];
      async function handler(delivery) {
        for (const wrong of [
          pool,
          { query: (text, values) => connection.query(text, values) },
          connection.connection,
        ]) {
          codes.push(await stores.finishInTransaction(wrong, delivery).catch(codeOf));
        }
      }
      expect(await receiverOn(stores, { handler }).deliver("occ_1")).toBe("handler_failed");
      expect(codes).toEqual(["invalid_transaction", "invalid_transaction", "invalid_option"]);
    });
  });

  describe("a pool shared with handlers", () => {
    it("renews and finishes while handlers hold every connection", async () => {
      const { pool, stores } = await useReadyStores("mysql2", { poolOptions: { connectionLimit: 2 } });
      const held = [await pool.getConnection(), await pool.getConnection()];
      const claim = claimOn("occ_1");
      expect(await stores.occurrences.claim(claim)).toBe("claimed");
      expect(await stores.occurrences.renew(claim)).toBe(true);
      await stores.occurrences.finish(claim);
      expect((await stores.inspect("occ_1")).state).toBe("finished");
      for (const connection of held) connection.release();
    });

    it("closes the stores' connections when the pool ends", async () => {
      const admin = await usePool();
      await admin.query("CREATE DATABASE ending");
      const sessions = async () =>
        (await admin.query("SELECT id FROM information_schema.processlist WHERE db = 'ending'"))[0].length;
      const pool = await openPool(server.port, { database: "ending" });
      const all = ids(6, "tenant").map((tablePrefix) =>
        createMysqlCallbackStores({ client: pool, tablePrefix }),
      );
      await Promise.all(all.map((stores) => stores.inspect("occ_1")));
      expect(await sessions()).toBe(4);

      await pool.end();
      await until("the sessions to end", async () => (await sessions()) === 0);
      await expect(all[0].inspect("occ_1")).rejects.toThrow("Pool is closed.");
    });
  });

  describe.each(DRIVERS)("locks and transactions through %s", (driver) => {
    it("lets one locked row delay only its own occurrence", async () => {
      const {
        stores: { occurrences },
        table,
      } = await useReadyStores(driver);
      const [locked, ...others] = ids(20).map((id) => claimOn(id));
      await Promise.all([locked, ...others].map(occurrences.claim));
      const operator = await useTransaction();
      await operator.query(`SELECT * FROM ${table} WHERE id = 'run:occ_0' FOR UPDATE`);

      // More than the pool has connections, as a run's retried renewals would be in time.
      const waiting = ids(12).map(() => occurrences.renew(locked).catch(codeOf));
      expect(await Promise.all(others.map(occurrences.renew))).not.toContain(false);
      await Promise.all(others.map(occurrences.finish));
      expect(await Promise.race([...waiting, "still waiting"])).toBe("still waiting");
      await operator.rollback();
      expect(await waiting[0]).toBe(true);
      await Promise.all(waiting);
    });

    // Through an ORM or a wrapper the run is read inside the transaction, where SERIALIZABLE locks its row.
    const levels = ["READ COMMITTED", "REPEATABLE READ", ...(driver === "mysql2" ? ["SERIALIZABLE"] : [])];
    it.each(levels)("lets an open %s transaction delay no renewal, sweep or other run", async (level) => {
      const { pool, stores, commit, effects } = await useReadyStores(driver);
      const { wait, reached, open } = gate();
      async function handler(delivery) {
        if (delivery.occurrenceId !== "occ_5") return commit(delivery, delivery.occurrenceId);
        const connection = await pool.getConnection();
        await connection.query(`SET TRANSACTION ISOLATION LEVEL ${level}`);
        await connection.beginTransaction();
        await stores.finishInTransaction(connection, delivery);
        await wait();
        await connection.commit();
        connection.release();
      }
      const { deliver } = receiverOn(stores, { handler, leaseMs: 1500 });
      const slow = deliver("occ_5");
      await reached;

      const leaseEnd = async () => (await stores.inspect("occ_5")).lease.until;
      const first = await leaseEnd();
      await until("a renewal", async () => (await leaseEnd()) > first, 10_000);
      await sleep(600);
      const codes = await Promise.all(ids(10).map((id) => deliver(id)));
      expect(codes).toEqual(ids(10).map((id) => (id === "occ_5" ? "in_progress" : "handled")));
      open();
      expect(await slow).toBe("handled");
      expect(await effects()).toBe(9);
    });

    it.each([
      ["no transaction is open", (connection, finish) => connection.commit().then(finish)],
      [
        "a savepoint undoes it",
        async (connection, finish) => {
          await connection.query("SAVEPOINT before_finish");
          await finish();
          await connection.query("ROLLBACK TO before_finish");
        },
      ],
      [
        "work beside it fails at once",
        (_, finish) => Promise.all([finish(), Promise.reject(new Error("declined"))]),
      ],
      [
        "its await is forgotten before a rollback",
        (connection, finish) => {
          finish();
          return connection.rollback();
        },
      ],
    ])("records nothing when %s", async (_, work) => {
      const { pool, stores } = await useReadyStores(driver);
      let finishing = null;
      async function handler(delivery) {
        await inTransaction(pool, (connection) =>
          work(connection, () => {
            finishing = stores.finishInTransaction(connection, delivery);
            return finishing;
          }),
        ).catch(codeOf);
      }
      expect(await receiverOn(stores, { handler }).deliver("occ_1")).toBe("handler_failed");
      await finishing.catch(codeOf);
      expect(await receiverOn(stores).deliver("occ_1")).toBe("handled");
    });

    it.each([
      ["commit()", (connection) => connection.commit(), "run_already_finished"],
      ["COMMIT", (connection) => connection.query(" /* done */ commit work;"), "run_already_finished"],
      ["a prepared COMMIT", (connection) => connection.execute({ sql: "COMMIT" }), "run_already_finished"],
      ["a new transaction", (connection) => connection.beginTransaction(), "no error"],
      ["release()", (connection) => connection.release(), "no error"],
    ])(
      "commits no second effect when the error is swallowed or not awaited, before %s",
      async (name, end, code) => {
        const { pool, stores, commit, effects, prefix } = await useReadyStores(driver, {
          poolOptions: { connectionLimit: 1 },
        });
        const codes = [];
        async function handler(delivery) {
          await commit(delivery, "occ_1");
          for (const isAwaited of [true, false]) {
            const connection = await pool.getConnection();
            await connection.beginTransaction();
            await connection.query(`INSERT INTO ${prefix}effects VALUES ('again')`);
            const finishing = stores.finishInTransaction(connection, delivery);
            if (isAwaited) await finishing.catch(codeOf);
            codes.push(await Promise.resolve(end(connection)).then(() => "no error", codeOf));
            if (name !== "release()") connection.release();
          }
        }
        expect(await receiverOn(stores, { handler }).deliver("occ_1")).toBe("handled");
        await inTransaction(pool, (connection) =>
          connection.query(`INSERT INTO ${prefix}effects VALUES ('next')`),
        );
        expect(await effects()).toBe(2);
        expect(codes).toEqual([code, code]);
      },
    );

    it("commits no effect when a lock timeout on the record is swallowed, and lets a new transaction try again", async () => {
      const { pool, stores, effects, prefix, table } = await useReadyStores(driver);
      const rival = await useTransaction();
      const results = [];
      async function handler(delivery) {
        await rival.query(`INSERT INTO ${table} (id, version) VALUES ('commit:run:occ_1', 1)`);
        const connection = await pool.getConnection();
        await connection.query(`SET innodb_lock_wait_timeout = ${serverName === "MariaDB" ? 0 : 1}`);
        for (const _ of [1, 2]) {
          await connection.beginTransaction();
          await stores.finishInTransaction(connection, delivery).catch(codeOf);
          await connection.query(`INSERT INTO ${prefix}effects VALUES ('charge')`);
          results.push(await connection.commit().then(() => "committed", codeOf));
          await rival.rollback();
        }
        connection.release();
      }
      expect(await receiverOn(stores, { handler }).deliver("occ_1")).toBe("handled");
      expect(results).toEqual(["ER_LOCK_WAIT_TIMEOUT", "committed"]);
      expect(await effects()).toBe(1);
    });

    it("keeps a connection out of the pool until a commit that nobody awaits is sent", async () => {
      const { pool, stores, effects, prefix } = await useReadyStores(driver, {
        poolOptions: { connectionLimit: 1 },
      });
      async function handler(delivery) {
        const connection = await pool.getConnection();
        await connection.beginTransaction();
        await connection.query(`INSERT INTO ${prefix}effects VALUES ('charge')`);
        stores.finishInTransaction(connection, delivery);
        connection.commit();
        connection.release();
        await inTransaction(pool, async (next) => {
          await next.query(`INSERT INTO ${prefix}effects VALUES ('declined')`);
          await sleep(20);
          throw new Error("declined");
        }).catch(codeOf);
      }
      expect(await receiverOn(stores, { handler }).deliver("occ_1")).toBe("handled");
      expect(await effects()).toBe(1);
    });

    it("refuses a run that finished without a transaction", async () => {
      const { stores, commit, effects } = await useReadyStores(driver);
      async function handler(delivery) {
        await stores.occurrences.finish(claimOn("occ_1"));
        await commit(delivery, "occ_1");
      }
      expect(await receiverOn(stores, { handler }).deliver("occ_1")).toBe("duplicate_run");
      expect(await effects()).toBe(0);
    });
  });

  it("gives up on a locked row within the default storeTimeoutMs, and says why", async () => {
    const { stores, table } = await useReadyStores("mysql2");
    await stores.occurrences.claim(claimOn("occ_1"));
    await (await useTransaction()).query(`SELECT * FROM ${table} WHERE id = 'run:occ_1' FOR UPDATE`);
    const outcome = stores.occurrences.finish(claimOn("occ_1")).catch((error) => error.message);
    expect(await Promise.race([outcome, sleep(5000)])).toMatch(/keeping this run's row locked/);
  });

  it("retries a real deadlock", async () => {
    const { stores, table, pool, prefix } = await useReadyStores("a mysql2 wrapper");
    const errors = [];
    const query = pool.query.bind(pool);
    pool.query = (...args) =>
      query(...args).catch((error) => Promise.reject(errors.push(error.errno) && error));
    const { wait, reached, open } = gate();
    const answer = receiverOn(stores, { handler: wait }).deliver("occ_1", { deliveryId: "dlv_1" });
    await reached;

    // The finish locks the delivery and then the run. The operator goes the other way, and has more to lose.
    const operator = await useTransaction();
    await operator.query(`INSERT INTO ${prefix}effects VALUES ${ids(50).map((id) => `('${id}')`)}`);
    await operator.query(`SELECT * FROM ${table} WHERE id = 'run:occ_1' FOR UPDATE`);
    open();
    const lockDelivery = `SELECT * FROM ${table} WHERE id = 'delivery:dlv_1' FOR UPDATE`;
    await until(
      "the finish to lock the delivery",
      async () => (await query(`${lockDelivery} SKIP LOCKED`))[0].length === 0,
    );
    await operator.query(lockDelivery);
    await operator.rollback();

    expect(await answer).toBe("handled");
    expect(errors).toContain(1213);
    expect((await stores.inspect("occ_1")).state).toBe("finished");
  });

  describe("the table", () => {
    it("is left to a migration under createTables: false, in any database, with no right but to its rows", async () => {
      const admin = await usePool();
      const options = { database: "great-wait" };
      await admin.query("CREATE DATABASE `great-wait`");
      const user = serverName === "MariaDB" ? "rows_only@localhost" : "rows_only@'%'";
      await admin.query(`CREATE USER ${user} IDENTIFIED BY 'test-password'`);
      await admin.query(`GRANT SELECT, INSERT, UPDATE, DELETE ON \`great-wait\`.* TO ${user}`);
      const login = { user: "rows_only", password: "test-password", allowPublicKeyRetrieval: true };
      const client = await usePool({ ...login, database: "great-wait" });
      const stores = createMysqlCallbackStores({ client, createTables: false, ...options });
      await expect(stores.inspect("occ_1")).rejects.toThrow(/greatwait_claims_v1' doesn't exist/);

      await admin.query(mysqlCallbackSchema(options));
      await admin.query(mysqlCallbackSchema(options));
      expect(await receiverOn(stores).deliver("occ_1")).toBe("handled");
    });

    it("opens format version 1", async () => {
      const fixture = readFileSync(new URL("../../../fixtures/format-v1/mysql.sql", import.meta.url), "utf8");
      const { stores, query } = await useStores(server, "mysql2", {
        prefix: undefined,
        poolOptions: { multipleStatements: true },
      });
      await query(fixture);
      const claim = (id, fields) => stores.occurrences.claim(claimOn(id, fields));

      expect(await stores.running()).toMatchObject([
        { occurrenceId: "occ_leased", lease: { holder: "web-1:41" } },
      ]);
      expect((await stores.inspect("occ_doubted")).state).toBe("in_doubt");
      expect(await claim("occ_automatic")).toBe("finished");
      expect(await claim("occ_committed")).toBe("finished");
      expect(await claim("occ_signed")).toBe("claimed");
      expect(await claim("occ_expired")).toBe("claimed");
      expect(await claim("occ_leased")).toBe("busy");
      expect(await claim("tenant:occ_redelivered", { redeliveryAttempt: 10 })).toBe("finished");
      expect(await claim("tenant:occ_redelivered", { redeliveryAttempt: 11 })).toBe("claimed");
      expect(await stores.replay.claim(claimOn("dlv_leased"))).toBe("busy");
      expect(await stores.replay.claim(claimOn("dlv_finished"))).toBe("finished");
    });

    it.each(DRIVERS)("is swept a bounded step at a time, past a locked row, through %s", async (driver) => {
      const { stores, query, table } = await useReadyStores(driver);
      const expired = ids(1500).map((id) => `('run:${id}', 1, 1, 1000)`);
      await query(`INSERT INTO ${table} (id, version, automatic_finished, retain_until) VALUES ${expired}`);
      await stores.occurrences.finish(claimOn("kept"));
      await (await useTransaction()).query(`SELECT * FROM ${table} WHERE id = 'run:occ_0' FOR UPDATE`);
      const left = async () => (await query(`SELECT id FROM ${table} WHERE retain_until = 1000`)).length;

      await stores.occurrences.claim(claimOn("first"));
      expect(await left()).toBe(500);
      await until(
        "the next sweep",
        async () => (await stores.occurrences.claim(claimOn("next"))) && (await left()) === 1,
      );
      expect((await stores.inspect("kept")).state).toBe("finished");
    });

    it("reads few rows however many it holds", async () => {
      const { stores, query, table } = await useReadyStores("mysql2");
      const records = Number(process.env.MYSQL_RECORDS ?? 10_000);
      const thousand = `JSON_TABLE('${JSON.stringify(ids(1000))}', '$[*]' COLUMNS (id varchar(20) PATH '$')) AS given`;
      for (const part of ids(records / 1000, "run:part")) {
        await query(`INSERT INTO ${table} (id, version, automatic_finished, retain_until)
          SELECT CONCAT('${part}:', id), 1, 1, 32503680000000 FROM ${thousand}`);
      }
      const reads = async () =>
        (await query("SHOW GLOBAL STATUS LIKE 'Handler_read%'")).reduce(
          (sum, row) => sum + Number(row.Value),
          0,
        );

      const before = await reads();
      expect(await receiverOn(stores).deliver("occ_new")).toBe("handled");
      await stores.occurrences.claim(claimOn("occ_held"));
      expect((await stores.inspect("occ_7", { namespace: "part_3" })).state).toBe("finished");
      expect(await stores.running()).toMatchObject([{ occurrenceId: "occ_held" }]);
      expect((await reads()) - before).toBeLessThan(1000);
    });
  });
});
