// Each client and ORM, on the servers of the integration tests.

import { execFileSync } from "node:child_process";
import { createRequire } from "node:module";
import { join } from "node:path";
import { createMysqlCallbackStores } from "../../dist/mysql.js";
import { createPostgresCallbackStores } from "../../dist/postgres.js";
import { addressOf } from "../../test/integration/stores/mysql/servers.js";
import { ORMS } from "../../test/integration/stores/orm/orms.js";
import { generatePrismaClient } from "../../test/integration/stores/orm/prisma.js";
import { openPool } from "../../test/integration/stores/postgres/backend.js";
import { startNeonShim } from "../../test/integration/stores/postgres/clients/neon-shim.js";
import { ROOT } from "../../test/integration/support/prepare.js";
import { BACKENDS, openStores, STORES, specFor, using } from "../support/backends.js";
import { CLIENT_COLUMNS, timeClient } from "../support/client-row.js";
import { isWanted, table } from "../support/measure.js";

const row = table("µs a callback", "Client", ...CLIENT_COLUMNS);

async function timeDriver(name, server, driver) {
  const spec = specFor(server, driver);
  await using(openStores(spec), async ({ stores, commit, query, createEffects }) => {
    if (commit) await (createEffects?.() ?? query(`CREATE TABLE ${spec.prefix}effects (id text)`));
    row(name, driver, ...(await timeClient(stores, commit)));
  });
}

/** Each ORM is both the stores' client and the source of the transaction. */
async function timeOrms(name, { provider, address, createStores }) {
  const database = {
    isMysql: provider === "mysql",
    address,
    prismaModule: await generatePrismaClient(provider),
  };
  for (const [ormName, open] of Object.entries(ORMS)) {
    await using(open(database), async ({ root, adapt, transaction, run }) => {
      const stores = createStores({ client: adapt(root) });
      await transaction((tx) => run(tx, "CREATE TABLE IF NOT EXISTS effects (id text)"));
      const commit = (delivery, id) =>
        transaction(async (tx) => {
          await run(tx, `INSERT INTO effects VALUES ('${id}')`);
          await stores.finishInTransaction(adapt(tx), delivery);
        });
      row(name, ormName, ...(await timeClient(stores, commit)));
    });
  }
}

async function timeNeon(name, { port }) {
  const require = createRequire(join(ROOT, "test/integration/stores/postgres/clients/"));
  const { neon, neonConfig } = require("@neondatabase/serverless");
  const pool = await openPool(port);
  await using(startNeonShim(pool), async ({ url }) => {
    neonConfig.fetchEndpoint = url;
    const client = neon(`postgres://postgres:dummy@127.0.0.1:${port}/postgres`);
    row(name, "Neon, through a shim", ...(await timeClient(createPostgresCallbackStores({ client }))));
  });
  await pool.end();
}

function timeBun(name, client, { port }) {
  const bun = join(ROOT, "test/integration/stores/redis/node_modules/.bin/bun");
  const script = join(import.meta.dirname, "../support/bun-clients.js");
  const env = { ...process.env, DO_NOT_TRACK: "1" };
  row(name, client, ...JSON.parse(execFileSync(bun, [script, client, `${port}`], { env })));
}

/** By backend: the clients that its own list of drivers leaves out. */
const MORE = {
  async Redis(name, server) {
    for (const driver of ["node-redis 5", "node-redis 4", "ioredis 5", "ioredis 4"]) {
      await timeDriver(name, server, driver);
    }
    timeBun(name, "Bun.RedisClient", server);
  },
  async PostgreSQL(name, server) {
    await timeDriver(name, server, "postgres.js 3");
    await timeDriver("In process", server, "PGlite");
    await timeNeon(name, server);
    timeBun(name, "Bun.SQL", server);
    const address = { host: "127.0.0.1", port: server.port, user: "postgres", database: "postgres" };
    await timeOrms(name, { provider: "postgresql", address, createStores: createPostgresCallbackStores });
  },
  "MySQL 8": (name, { port }) =>
    timeOrms(name, { provider: "mysql", address: addressOf(port), createStores: createMysqlCallbackStores }),
};

// DynamoDB has a suite of its own, as its emulator is too slow to time.
const backends = Object.entries(BACKENDS).filter(([name]) => isWanted(name) && !name.startsWith("DynamoDB"));
for (const [name, { start, drivers }] of backends) {
  await using((STORES[name]?.start ?? start)(), async (server) => {
    for (const driver of drivers) await timeDriver(name, server, driver);
    await MORE[name]?.(name, server);
  });
}
