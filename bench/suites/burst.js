// The top of the minute on one instance, in process: strict charges through Prisma, each a transaction of 20 ms,
// with `concurrency: 10`. The pool, Prisma's time limits and `maxWaitMs` are the defaults.
import { createRequire } from "node:module";
import { join } from "node:path";
import { fromPrisma } from "../../dist/orm.js";
import { createPostgresCallbackStores } from "../../dist/postgres.js";
import { generatePrismaClient } from "../../test/integration/stores/orm/prisma.js";
import { ROOT } from "../../test/integration/support/prepare.js";
import { STORES, using } from "../support/backends.js";
import { deliveries } from "../support/deliveries.js";
import { table } from "../support/measure.js";
import { createReceiver } from "../support/ours.js";

const BURST = 2000;

const require = createRequire(join(ROOT, "test/integration/stores/orm/"));
const { PrismaPg } = require("@prisma/adapter-pg");
const { Pool } = require("pg");
const { PrismaClient } = await import(await generatePrismaClient("postgresql"));

/** By name: what the stores are given as their client. */
const CLIENTS = {
  "Prisma's pg pool": ({ pool }) => pool,
  "`fromPrisma(prisma)`": ({ prisma }) => fromPrisma(prisma),
};

const row = table(
  `${BURST.toLocaleString("en")} at once, stores on`,
  "200",
  "Other answers",
  "Charges",
  "Seconds",
);

async function burst(name, { port }) {
  const pool = new Pool({ host: "127.0.0.1", port, user: "postgres" }).on("error", () => {});
  await pool.query("CREATE TABLE charges (invoice_id text PRIMARY KEY, cents integer)");
  const prisma = new PrismaClient({ adapter: new PrismaPg(pool) });
  const stores = createPostgresCallbackStores({ client: CLIENTS[name]({ pool, prisma }) });
  const handler = (delivery) =>
    prisma.$transaction(async (tx) => {
      await stores.finishInTransaction(fromPrisma(tx), delivery);
      await tx.charge.create({ data: { invoiceId: delivery.occurrenceId, cents: 1999 } });
      await tx.$executeRaw`SELECT pg_sleep(0.02)`;
    });
  const receive = createReceiver(stores, { handler, strictOnceOnly: true, concurrency: 10 });
  const callbacks = Array.from({ length: BURST }, deliveries("greatwait", 400));

  const startedAt = performance.now();
  const answers = await Promise.all(callbacks.map(receive));
  const seconds = (performance.now() - startedAt) / 1000;

  const others = answers.filter(({ status }) => status !== 200);
  const byCode = Object.entries(Object.groupBy(others, ({ body }) => JSON.parse(body).code));
  const summary = byCode.map(([code, group]) => `${group.length} ${code}`).join(", ") || "none";
  row(name, BURST - others.length, summary, await prisma.charge.count(), seconds.toFixed(1));
  await pool.end();
}

for (const name of Object.keys(CLIENTS))
  await using(STORES.PostgreSQL.start(), (server) => burst(name, server));
