// Runs under Bun. Puts the stores on Bun.sql through their paces, prints what happened, and must then exit.
import { createCallbackReceiver } from "../../../../../dist/index.js";
import { createPostgresCallbackStores } from "../../../../../dist/postgres.js";
import { checkCallbackStores, signCallback } from "../../../../../dist/testing.js";

const [schema, kind] = process.argv.slice(2);
// Both read DATABASE_URL.
const sql = kind === "global" ? Bun.sql : new Bun.SQL({ max: 4 });
const stores = createPostgresCallbackStores({ client: sql, schema });
const checks = await checkCallbackStores(stores);

const key = { id: "key_test", secret: "store-test-secret" };
const refusals = new Set();
const receive = createCallbackReceiver({
  ...stores,
  resolveKey: () => key.secret,
  namespace: "it's $1 \\ 🎉",
  async handler(delivery) {
    const record = () => sql.begin((tx) => stores.finishInTransaction(tx, delivery));
    await record();
    await record().catch(({ code }) => refusals.add(code));
  },
});
const codes = {};
async function deliver(id) {
  const { body } = await receive(await signCallback({ key, occurrenceId: `occ_${id}` }));
  const { code } = JSON.parse(body);
  codes[code] = (codes[code] ?? 0) + 1;
}
const ids = Array.from({ length: 50 }, (_, id) => id);
await Promise.all(ids.map(deliver));
for (const id of ids) await deliver(id);

// Dropped tables are noticed by their SQLSTATE.
await sql.unsafe(`DROP SCHEMA ${schema} CASCADE`);
const claim = { id: "held", owner: "owner", leaseMs: 3_600_000, retainMs: 1000 };
const afterDrop = await stores.occurrences.claim(claim);

const full = Promise.withResolvers();
const transactions = ids.slice(0, 12).map(() => sql.begin(() => full.promise));
await Bun.sleep(100);
const renewedWhileFull = await stores.occurrences.renew(claim);
full.resolve();
await Promise.all(transactions);

await sql.close();
console.log(
  JSON.stringify({ checks: checks.length > 30, codes, refusals: [...refusals], afterDrop, renewedWhileFull }),
);
