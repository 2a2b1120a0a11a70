// Charges 200 invoices in an ORM's async transactions on the stores' own connection, and prints the totals.
// A process of its own, because better-sqlite3 needs a newer Node than the tests.
import { setTimeout as sleep } from "node:timers/promises";
import Database from "better-sqlite3";
import { createCallbackReceiver } from "../../../../dist/index.js";
import { createSqliteCallbackStores } from "../../../../dist/sqlite.js";
import { signCallback } from "../../../../dist/testing.js";

const [path, orm, mode] = process.argv.slice(2);

const ORMS = {
  async Kysely() {
    const { Kysely, SqliteDialect } = await import("kysely");
    const database = new Database(path);
    const db = new Kysely({ dialect: new SqliteDialect({ database }) });
    const charge = (id, afterInsert) =>
      db.transaction().execute(async (trx) => {
        await trx.insertInto("charges").values({ id }).execute();
        await afterInsert();
      });
    return { database, charge };
  },
  async Knex() {
    const { default: knex } = await import("knex");
    const db = knex({ client: "better-sqlite3", connection: { filename: path }, useNullAsDefault: true });
    const database = await db.client.acquireConnection();
    db.client.releaseConnection(database);
    const charge = (id, afterInsert) =>
      db.transaction(async (trx) => {
        await trx("charges").insert({ id });
        await afterInsert();
      });
    return { database, charge };
  },
};

const { database, charge } = await ORMS[orm]();
database.exec("PRAGMA journal_mode = WAL; CREATE TABLE charges (id TEXT)");
const key = { id: "key", secret: "secret" };
const declined = new Set();

function newReceiver() {
  const stores = createSqliteCallbackStores({ database });
  async function handler(delivery) {
    const id = delivery.occurrenceId;
    const charging = charge(id, async () => {
      if (mode === "finishInTransaction") stores.finishInTransaction(database, delivery);
      await sleep(2);
      if (!/[05]$/.test(id) || declined.has(id)) return;
      declined.add(id);
      throw new Error("card declined");
    });
    // With a witness, even a handler that hides the rollback is found out.
    await (mode === "finishInTransaction" ? charging.catch(() => {}) : charging);
  }
  return createCallbackReceiver({ ...stores, resolveKey: () => key.secret, handler });
}

const succeeded = new Set();
async function deliverUntilSuccess(receive, occurrenceId) {
  for (let attempt = 1; attempt < 100; attempt++) {
    const { status } = await receive(await signCallback({ key, occurrenceId, attempt }));
    if (status === 200) return succeeded.add(occurrenceId);
    await sleep(20);
  }
}

const ids = Array.from({ length: 200 }, (_, index) => `occ_${index}`);
const first = newReceiver();
// Spread out, so that claims and finishes fall due while transactions are open.
await Promise.all(ids.map((id, index) => sleep(index * 2).then(() => deliverUntilSuccess(first, id))));
await first.drain();
const charged = new Set(database.prepare("SELECT id FROM charges").pluck().all());
const succeededUncharged = [...succeeded].filter((id) => !charged.has(id)).length;

// Late retries, at a receiver that knows only what the table does.
const second = newReceiver();
await Promise.all(ids.map((id) => deliverUntilSuccess(second, id)));

const totals = database
  .prepare("SELECT count(*) AS charges, count(DISTINCT id) AS invoices FROM charges")
  .get();
console.log(JSON.stringify({ declined: declined.size, ...totals, succeededUncharged }));
process.exit();
