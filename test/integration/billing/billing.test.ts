// examples/billing as it is, on real PostgreSQL and Redis.
import { readFileSync } from "node:fs";
import { join } from "node:path";
import pg from "pg";
import { afterAll, beforeAll, expect, onTestFinished, test } from "vitest";
import { createTestSender, signCallback } from "../../../dist/testing.js";
import { postgresUrl, projectOf, redisUrl, tally } from "../queue/support.js";
import { send } from "../stacks/support/client.js";
import { KEY } from "../stacks/support/greatwait.js";
import { environment, NODE } from "../stacks/support/project.js";
import { during, serve } from "../stacks/support/servers.js";
import { ROOT } from "../support/prepare.js";
import { start } from "../support/processes.js";
import { startPostgres, startRedis } from "../support/servers.js";

const BURST = 2000;
const INSTANCES = Number(process.env.BILLING_INSTANCES ?? 2);

const project = projectOf("examples/billing", import.meta.dirname);
const postgres = during(startPostgres);
const redis = during(() => startRedis({ args: [] }));
const variables = () => ({ DATABASE_URL: postgresUrl(postgres), REDIS_URL: redisUrl(redis) });
let database: pg.Client;

const startNode = (args, extra) =>
  start(NODE, args, { cwd: project, env: environment({ ...variables(), ...extra }) });

async function expectSuccess(started) {
  const code = await started.exited;
  expect(code, started.output()).toBe(0);
}

async function startInstance() {
  const instance = await serve(project, [NODE, "server.ts"], variables());
  onTestFinished(() => instance.stop());
  return instance;
}

beforeAll(async () => {
  // With these, Prisma downloads nothing and sends nothing.
  const offline = { PRISMA_SCHEMA_ENGINE_BINARY: "/bin/true", CHECKPOINT_DISABLE: "1" };
  const prisma = join(import.meta.dirname, "node_modules", ".bin", "prisma");
  await expectSuccess(startNode([prisma, "generate"], offline));

  database = new pg.Client(postgresUrl(postgres));
  await database.connect();
  await database.query(readFileSync(join(project, "tables.sql"), "utf8"));
});
afterAll(() => database?.end());

test("it is tested with the dependencies that it declares", () => {
  const manifestIn = (folder) => JSON.parse(readFileSync(join(folder, "package.json"), "utf8"));
  const { dependencies, devDependencies } = manifestIn(project);
  const { "greatwait-receiver": _, ...declared } = { ...dependencies, ...devDependencies };
  expect(manifestIn(import.meta.dirname).devDependencies).toEqual(declared);
});

test("it type-checks", async () => {
  await expectSuccess(startNode([join(ROOT, "node_modules", "typescript", "bin", "tsc")]));
});

test("its own tests pass", async () => {
  const tests = startNode(["--test", "--test-reporter=tap"]);
  await expectSuccess(tests);
  expect(tests.output()).toContain("# pass 4");
});

test("its server and worker make an export, and end on SIGTERM", async () => {
  const worker = startNode(["worker.ts"]);
  onTestFinished(() => worker.stop());
  const server = await startInstance();
  const sender = createTestSender({ key: KEY, deadlineMs: 60_000 });
  const occurrence = await sender.deliver(server.origin, { data: { kind: "export", customer: "cus_1" } });
  await occurrence.settled();
  expect(occurrence.attempts).toMatchObject([{ status: 202, outcome: "succeeded" }]);

  for (const started of [server, worker]) {
    started.child.kill("SIGTERM");
    await expectSuccess(started);
  }
});

test(`${BURST} charges at once on ${INSTANCES} instances all get 200, and each is made once`, async () => {
  await database.query(`
    INSERT INTO "Invoice" SELECT 'burst_' || n, 'cus_burst', 100 FROM generate_series(0, ${BURST - 1}) n;
    CREATE FUNCTION take_20_ms() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN PERFORM pg_sleep(0.02); RETURN NEW; END';
    CREATE TRIGGER slow BEFORE INSERT ON "Charge" FOR EACH ROW EXECUTE FUNCTION take_20_ms()`);
  const instances = await Promise.all(Array.from({ length: INSTANCES }, startInstance));
  const charge = (_, n) => signCallback({ key: KEY, data: { kind: "charge", invoiceId: `burst_${n}` } });
  const callbacks = await Promise.all(Array.from({ length: BURST }, charge));

  const startedAt = performance.now();
  const answers = await Promise.all(
    callbacks.map((signed, n) => send(instances[n % INSTANCES].origin, signed)),
  );
  console.log(`The burst took ${Math.round(performance.now() - startedAt)} ms.`);

  expect(tally(answers.map(({ status, body }) => `${status} ${JSON.parse(body).code}`))).toEqual({
    "200 handled": BURST,
  });
  const { rows } = await database.query(
    `SELECT count(*)::int AS charges, count(DISTINCT "invoiceId")::int AS invoices
     FROM "Charge" WHERE "invoiceId" LIKE 'burst_%'`,
  );
  expect(rows).toEqual([{ charges: BURST, invoices: BURST }]);
});
