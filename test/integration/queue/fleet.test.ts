// Two receivers and three workers, each a process, take strict occurrences through BullMQ.
import { setTimeout as sleep } from "node:timers/promises";
import { Queue } from "bullmq";
import pg from "pg";
import { expect, onTestFinished, test } from "vitest";
import { createTestSender } from "../../../dist/testing.js";
import { send } from "../stacks/support/client.js";
import { KEY } from "../stacks/support/greatwait.js";
import { environment, NODE } from "../stacks/support/project.js";
import { serve } from "../stacks/support/servers.js";
import { start, until } from "../support/processes.js";
import { startPostgres, startRedis } from "../support/servers.js";
import { postgresUrl, redisUrl, tally } from "./support.js";

const OCCURRENCES = 1000;
const LEASE_MS = 5000;
const SHORT_DEADLINE_MS = 5000;
const LONG_DEADLINE_MS = 12_000;
const TOO_LONG_MS = 6500;
const BACK_OFF_MS = 2000;

/** The occurrences take turns with these. `throws` makes BullMQ retry, before or after `runCallbackJob`. */
const PLANS = [
  {},
  { workMs: TOO_LONG_MS },
  { workMs: TOO_LONG_MS, queuedTwice: true },
  { workMs: TOO_LONG_MS, throws: "after" },
  { reportAfterMs: TOO_LONG_MS },
  { throws: "before" },
  { throws: "after" },
  { queuedTwice: true },
];

/** A worker that is started again whenever it dies. */
function keepWorking(variables, deaths) {
  let worker: ReturnType<typeof start>;
  let stopped = false;
  function begin() {
    worker = start(NODE, ["worker.js"], { cwd: import.meta.dirname, env: environment(variables) });
    worker.exited.then(() => {
      if (stopped) return;
      deaths.push(worker.child.signalCode ?? worker.output());
      if (worker.child.signalCode) begin();
    });
  }
  begin();
  onTestFinished(() => {
    stopped = true;
    return worker.stop();
  });
}

async function startFleet() {
  const [postgres, redis] = await Promise.all([startPostgres(), startRedis({ args: [] })]);
  const variables = { DATABASE_URL: postgresUrl(postgres), REDIS_URL: redisUrl(redis), LEASE_MS };
  const database = new pg.Client(variables.DATABASE_URL);
  const queue = new Queue("work", { connection: { url: variables.REDIS_URL } });
  onTestFinished(async () => {
    await Promise.all([database.end(), queue.close()]);
    await Promise.all([postgres.stop(), redis.stop()]);
  });
  await database.connect();
  await database.query(`
    CREATE TABLE effects (id text);
    CREATE TABLE notes (id text, what text);
    CREATE TABLE deaths (id text PRIMARY KEY)`);

  const deaths = [];
  for (let workers = 0; workers < 3; workers++) keepWorking(variables, deaths);
  const receivers = await Promise.all(
    [1, 2].map(() => serve(import.meta.dirname, [NODE, "receiver.js"], variables)),
  );
  onTestFinished(() => Promise.all(receivers.map((receiver) => receiver.stop())));

  let turn = 0;
  return {
    deaths,
    column: async (sql) => (await database.query({ text: sql, rowMode: "array" })).rows.flat(),
    idle: () =>
      until(
        "the queue to empty",
        async () => (await queue.getJobCountByTypes("waiting", "active", "delayed")) === 0,
      ),
    /** A load balancer, with the back-off that the test sender leaves out. */
    async target({ rawBody, headers }) {
      const { origin } = receivers[turn++ % receivers.length];
      const { status, body, ...answer } = await send(origin, {
        rawBody,
        headers: Object.fromEntries(headers),
      });
      if (status >= 500) await sleep(BACK_OFF_MS);
      return { status, body, headers: answer.headers };
    },
  };
}

/** Takes every occurrence to its end, has a person redeliver each, and checks that each has one effect. */
async function expectOneEffectEach(fleet, planOf) {
  const senderWith = (deadlineMs) => createTestSender({ key: KEY, deadlineMs, maxAttempts: 40 });
  const [impatient, patient] = [senderWith(SHORT_DEADLINE_MS), senderWith(LONG_DEADLINE_MS)];
  async function see(_, index) {
    await sleep(index * 3);
    const plan = planOf(index);
    const sender = plan.workMs || plan.reportAfterMs ? impatient : patient;
    const occurrence = await sender.deliver(fleet.target, { data: plan });
    await occurrence.settled();
    return occurrence;
  }
  const occurrences = await Promise.all(Array.from({ length: OCCURRENCES }, see));
  expect(tally(occurrences.map(({ state }) => state))).toEqual({ succeeded: OCCURRENCES });

  await Promise.all(occurrences.map((occurrence) => occurrence.redeliver()));
  expect(tally(occurrences.map(({ attempts }) => attempts.at(-1).body))).toEqual({
    '{"code":"duplicate_run"}': OCCURRENCES,
  });
  await fleet.idle();

  const ids = occurrences.map(({ id }) => id).sort();
  expect((await fleet.column("SELECT id FROM effects")).sort()).toEqual(ids);
  const notes = tally(await fleet.column("SELECT what FROM notes"));
  console.log(notes, tally(occurrences.flatMap(({ attempts }) => attempts.map(({ status }) => status))));
  // The plans had their effect.
  expect((notes.duplicate ?? 0) + (notes["duplicate, not reported"] ?? 0)).toBeGreaterThan(0);
  expect(Object.keys(notes)).toEqual(expect.arrayContaining(["busy", "succeeded, not reported"]));
  return { ids, started: await fleet.column("SELECT id FROM notes WHERE what = 'started'") };
}

test("with long jobs, queue retries and late reports, each occurrence runs once", async () => {
  const fleet = await startFleet();
  const { ids, started } = await expectOneEffectEach(fleet, (index) => PLANS[index % PLANS.length]);
  expect(started.sort()).toEqual(ids);
  expect(fleet.deaths).toEqual([]);
});

test("with workers killed mid-job as well, each occurrence has one committed effect", async () => {
  const fleet = await startFleet();
  // In the work, in its open transaction, and between the commit and the report.
  const deadly = {
    200: "work",
    400: "transaction",
    600: "report",
    800: "work",
    900: "transaction",
    990: "report",
  };
  const planOf = (index) => (deadly[index] ? { diesAt: deadly[index] } : PLANS[index % PLANS.length]);
  const { started } = await expectOneEffectEach(fleet, planOf);
  // Two deaths can fall on one process at once.
  expect(fleet.deaths.length).toBeGreaterThanOrEqual(3);
  expect(new Set(fleet.deaths)).toEqual(new Set(["SIGKILL"]));
  expect(started.length).toBeGreaterThan(OCCURRENCES);
});
