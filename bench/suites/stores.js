// `receive` with durable stores, against what users of a verify-only library would add.
import { IdempotencyConfig, makeIdempotent } from "@aws-lambda-powertools/idempotency";
import { CachePersistenceLayer } from "@aws-lambda-powertools/idempotency/cache";
import { BACKENDS } from "../support/backends.js";
import { deliveries } from "../support/deliveries.js";
import { calling, ratios } from "../support/measure.js";
import { createReceiver, readData, through } from "../support/ours.js";
import { bareVerify } from "../support/peers.js";

function powertools(client) {
  const config = new IdempotencyConfig({ eventKeyJmesPath: "occurrenceId" });
  config.registerLambdaContext({ getRemainingTimeInMillis: () => 30_000 });
  const persistenceStore = new CachePersistenceLayer({ client });
  const once = makeIdempotent(async (envelope) => readData(envelope.data) ?? "done", {
    persistenceStore,
    config,
  });
  return (delivery) => once(bareVerify(delivery));
}

/** Steps 8, 10 and 11 as four statements. `write(sql, id)` gives the number of rows changed. */
async function byHand(exec, write) {
  const statements = [];
  for (const table of ["deliveries", "runs"]) {
    await exec(
      `CREATE TABLE ${table} (id text PRIMARY KEY, done boolean NOT NULL DEFAULT false, lease_until bigint)`,
    );
    statements.push({
      claim: `INSERT INTO ${table} (id, lease_until) VALUES ($1, $2) ON CONFLICT (id) DO UPDATE
        SET lease_until = excluded.lease_until WHERE NOT ${table}.done AND ${table}.lease_until < $3`,
      finish: `UPDATE ${table} SET done = true WHERE id = $1`,
    });
  }
  const [delivery, run] = statements;
  const must = async (sql, ...values) => {
    if ((await write(sql, values)) !== 1) throw new Error("A write was refused.");
  };
  return async (request) => {
    const { occurrenceId, data } = bareVerify(request);
    const [deliveryId, now] = [request.headers["callback-delivery-id"], Date.now()];
    await must(delivery.claim, deliveryId, now + 600_000, now);
    await must(run.claim, occurrenceId, now + 30_000, now);
    readData(data);
    await must(run.finish, occurrenceId);
    await must(delivery.finish, deliveryId);
  };
}

const postgresByHand = (pool) =>
  byHand(
    (sql) => pool.query(sql),
    async (sql, values) => (await pool.query(sql, values)).rowCount,
  );

function sqliteByHand(database) {
  const prepared = {};
  function write(sql, values) {
    prepared[sql] ??= database.prepare(sql.replace(/\$\d/g, "?"));
    return prepared[sql].run(...values).changes;
  }
  return byHand((sql) => database.exec(sql), write);
}

const race = ratios();
for (const [name, against, createPeer, loads] of [
  [
    "Redis",
    "bare HMAC and Powertools idempotency",
    powertools,
    [
      [64, 12_800, 2],
      [1, 3000, 0.9],
    ],
  ],
  [
    "PostgreSQL",
    "four statements by hand",
    postgresByHand,
    [
      [64, 6400, 6],
      [1, 800, 0.9],
    ],
  ],
  [
    "SQLite",
    "four statements by hand",
    sqliteByHand,
    [
      [64, 2560],
      [1, 800],
    ],
  ],
]) {
  if (process.env.STORE && process.env.STORE !== name) continue;
  const { client, stores, stop } = await BACKENDS[name]();
  const [ours, theirs] = [through(createReceiver(stores)), await createPeer(client)];
  for (const [inFlight, count, goal] of loads) {
    const contender = (run) => calling(deliveries("greatwait", 400), run, count, inFlight);
    await race(
      `${name}, ${inFlight} in flight`,
      { ours: contender(ours), [against]: contender(theirs) },
      { [against]: goal },
    );
  }
  await stop();
}
