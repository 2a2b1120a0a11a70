import { setTimeout as sleep } from "node:timers/promises";
import { describe, expect, it, onTestFinished } from "vitest";
import { until } from "../support/processes.js";
import { redisCommand } from "../support/servers.js";
import { BACKENDS } from "./backends.js";
import { receiverOn, useServer, useStores } from "./harness.js";
import { openPool } from "./postgres/backend.js";

// Each fault starts, and gives the function that ends it.
async function down(server) {
  await server.kill();
  return server.restart;
}

async function frozen(server) {
  await server.signal("SIGSTOP");
  return () => server.signal("SIGCONT");
}

async function redisFull(server) {
  const limit = (bytes) =>
    Promise.all(
      (server.nodes ?? [server]).map(({ port }) => redisCommand(port, "config", "set", "maxmemory", bytes)),
    );
  await limit("1");
  return () => limit("0");
}

async function postgresLocked(server, { prefix }) {
  const pool = await openPool(server.port, { max: 1 });
  await pool.query(`BEGIN; LOCK TABLE ${prefix}claims_v1`);
  return () => pool.query("COMMIT").then(() => pool.end());
}

// What hosted PostgreSQL does when its disk is full.
async function postgresReadOnly(server) {
  const pool = await openPool(server.port, { max: 1 });
  async function set(value) {
    await pool.query(`ALTER SYSTEM SET default_transaction_read_only = ${value}`);
    await pool.query("SELECT pg_reload_conf()");
    // The reload reaches the connections one by one, and a new one is served only after the last.
    const later = await openPool(server.port, { max: 1, maxUses: 1 });
    const show = async () => (await later.query("SHOW transaction_read_only")).rows[0].transaction_read_only;
    await until("the reload", async () => (await show()) === value);
    await later.end();
  }
  await set("on");
  return () => set("off").then(() => pool.end());
}

async function sqliteLocked(server) {
  const { client } = await useStores(server, "node:sqlite");
  client.exec("BEGIN IMMEDIATE");
  return () => client.exec("COMMIT");
}

async function sqliteFull(_, { client, prefix }) {
  client.exec("PRAGMA max_page_count = 1");
  const fill = client.prepare(`INSERT INTO ${prefix}claims_v1 (id, retain_until) VALUES (?, 1e15)`);
  expect(() => {
    for (let row = 0; row < 100_000; row++) fill.run(`delivery:dlv_${"z".repeat(32)}${row}`);
  }).toThrow(/full/);
  return () => client.exec("PRAGMA max_page_count = 1000000");
}

const REDIS = { down, stalled: frozen, full: redisFull };
const POSTGRES = { down, stalled: postgresLocked, full: postgresReadOnly };
const FAULTS = {
  PostgreSQL: POSTGRES,
  PgBouncer: POSTGRES,
  SQLite: { stalled: sqliteLocked, full: sqliteFull },
  Redis: REDIS,
  Valkey: REDIS,
  "Redis Cluster": REDIS,
};

describe.each(Object.entries(FAULTS))("%s", (name, faults) => {
  const { start, drivers } = BACKENDS[name];
  const server = useServer(start);

  describe.each(drivers.slice(0, name === "SQLite" ? 1 : 2))("through %s", (driver) => {
    it.each(Object.keys(faults))("answers 503 and runs nothing while %s, then recovers", async (fault) => {
      const opened = await useStores(server, driver);
      // A lease far longer than the test: recovery needs any claim that lands late to be released.
      const { deliver, sign, receive, runs } = receiverOn(opened.stores, {
        storeTimeoutMs: 500,
        leaseMs: 600_000,
      });
      await until("the first run", async () => (await deliver("occ_before")) === "handled");

      let end = await faults[fault](server, opened);
      onTestFinished(() => end?.());
      const request = await sign("occ_during", { deliveryId: `dlv_${"z".repeat(100)}` });
      // The fault lasts until the answer is in, so only the timeout can have ended a stall.
      expect(await receive(request)).toMatchObject({ status: 503, body: '{"code":"store_unavailable"}' });
      await sleep(50);
      expect(runs).toEqual(["occ_before"]);

      await end();
      end = undefined;
      await until("the same delivery to run", async () => (await receive(request)).status === 200);
      await until("the earlier finish", async () => (await deliver("occ_before")) === "duplicate_run");
      expect(runs).toEqual(["occ_before", "occ_during"]);
    });
  });
});
