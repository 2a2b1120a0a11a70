import { setTimeout as sleep } from "node:timers/promises";
import { expect, it } from "vitest";
import { sqliteStatements } from "../../../../src/stores/shared/sqlite-sql.js";
import { BACKENDS } from "../backends.js";
import { claimOn, receiverOn, useServer, useStores } from "../harness.js";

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

it("never reads an uncommitted record on a shared connection", async () => {
  const { client, stores } = await useStores(file, "node:sqlite");
  const other = receiverOn(stores);
  const { deliver } = receiverOn(stores, {
    async handler(delivery) {
      client.exec("BEGIN");
      stores.finishInTransaction(client, delivery);
      await other.deliver("occ_a");
      client.exec("ROLLBACK");
      throw new Error("card declined");
    },
  });

  expect(await deliver("occ_a")).toBe("handler_failed");
  expect(other.events).toMatchObject([{ code: "store_unavailable", error: { code: "shared_connection" } }]);
  expect(await other.deliver("occ_a")).toBe("handled");
});

it("records a run from another connection to the file", async () => {
  const { stores, prefix } = await useStores(file, "node:sqlite");
  const other = await useStores(file, "node:sqlite", { prefix });
  const { deliver } = receiverOn(stores, {
    handler(delivery) {
      other.client.exec("BEGIN IMMEDIATE");
      stores.finishInTransaction(other.client, delivery);
      other.client.exec("COMMIT");
      throw new Error("too late");
    },
  });
  expect([await deliver("occ_a"), await deliver("occ_a")]).toEqual(["handler_failed", "duplicate_run"]);
});

it("sweeps through the expiry index", async () => {
  const { stores, query, prefix } = await useStores(file, "node:sqlite");
  await stores.replay.claim(claimOn("creates the table"));
  const plan = await query(`EXPLAIN QUERY PLAN ${sqliteStatements({ tablePrefix: prefix }).sweep}`);
  const steps = plan.map(({ detail }) => detail).join("\n");
  expect(steps).toMatch(/SEARCH r USING (COVERING )?INDEX \w+_expiry/);
  expect(steps).not.toMatch(/SCAN/);
});
