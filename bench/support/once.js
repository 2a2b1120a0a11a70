// How the other side runs a verified delivery once, on the same client as our stores.
import { IdempotencyConfig, makeIdempotent } from "@aws-lambda-powertools/idempotency";
import { CachePersistenceLayer } from "@aws-lambda-powertools/idempotency/cache";
import { readData } from "./ours.js";

const TABLES = ["deliveries", "runs"];

/** Powertools idempotency, keyed on the occurrence. */
export function powertools(persistenceStore, work = readData) {
  const config = new IdempotencyConfig({ eventKeyJmesPath: "occurrenceId" });
  config.registerLambdaContext({ getRemainingTimeInMillis: () => 30_000 });
  const once = makeIdempotent(async ({ data }) => work(data) ?? "done", { persistenceStore, config });
  return ({ envelope }) => once(envelope);
}

/** Steps 8, 10 and 11 as four statements. `claim` and `finish` give the number of records that they wrote. */
function fourStatements({ claim, finish }) {
  const [deliveries, runs] = TABLES;
  function check(written) {
    if (written !== 1) throw new Error("A write was refused.");
  }
  return async ({ deliveryId, envelope: { occurrenceId, data } }) => {
    const now = Date.now();
    check(await claim(deliveries, deliveryId, now + 600_000, now));
    check(await claim(runs, occurrenceId, now + 30_000, now));
    readData(data);
    check(await finish(runs, occurrenceId));
    check(await finish(deliveries, deliveryId));
  };
}

async function createTables(query, idType) {
  for (const table of TABLES) {
    await query(`CREATE TABLE IF NOT EXISTS ${table}
      (id ${idType} PRIMARY KEY, done boolean NOT NULL DEFAULT false, lease_until bigint)`);
  }
}

/** PostgreSQL and SQLite take the same statements. */
const upserting = (write) =>
  fourStatements({
    claim: (table, ...values) =>
      write(
        `INSERT INTO ${table} (id, lease_until) VALUES ($1, $2) ON CONFLICT (id) DO UPDATE
         SET lease_until = excluded.lease_until WHERE NOT ${table}.done AND ${table}.lease_until < $3`,
        values,
      ),
    finish: (table, id) => write(`UPDATE ${table} SET done = true WHERE id = $1`, [id]),
  });

/** By store: makes the other side's function from what `openStores` gave. */
export const ONCE = {
  Redis: ({ client }, work) => powertools(new CachePersistenceLayer({ client }), work),

  async PostgreSQL({ client, query }) {
    await createTables(query, "text");
    return upserting(async (sql, values) => (await client.query(sql, values)).rowCount);
  },

  async SQLite({ client, query }) {
    await createTables(query, "text");
    const prepared = {};
    return upserting((sql, values) => {
      prepared[sql] ??= client.prepare(sql.replace(/\$\d/g, "?"));
      return prepared[sql].run(...values).changes;
    });
  },

  async MySQL({ query }) {
    await createTables(query, "varbinary(200)");
    const write = async (sql, ...values) => (await query(sql, values)).affectedRows;
    const takeOver = (table) =>
      `UPDATE ${table} SET lease_until = ? WHERE id = ? AND NOT done AND lease_until < ?`;
    return fourStatements({
      // MySQL's upsert cannot say who won. A new callback needs only the first statement.
      claim: async (table, id, until, now) =>
        (await write(`INSERT IGNORE INTO ${table} (id, lease_until) VALUES (?, ?)`, id, until)) ||
        write(takeOver(table), until, id, now),
      finish: (table, id) => write(`UPDATE ${table} SET done = true WHERE id = ?`, id),
    });
  },

  MongoDB({ database }) {
    // As durable as our stores' writes.
    const writeConcern = { w: "majority", j: true };
    async function update(table, filter, $set, upsert) {
      const result = await database.collection(table).updateOne(filter, { $set }, { upsert, writeConcern });
      return result.upsertedCount + result.modifiedCount;
    }
    return fourStatements({
      claim: (table, _id, leaseUntil, now) =>
        update(table, { _id, done: false, leaseUntil: { $lt: now } }, { leaseUntil }, true),
      finish: (table, _id) => update(table, { _id }, { done: true }, false),
    });
  },
};
