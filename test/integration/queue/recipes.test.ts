// The two queue recipes as they are, on BullMQ and Redis.
import { cpSync } from "node:fs";
import { join } from "node:path";
import { Queue } from "bullmq";
import { Redis } from "ioredis";
import { expect, onTestFinished, test } from "vitest";
import {
  createCallbackReceiver,
  createRotatingCallbackKeyResolver,
  reportCallbackCompletion,
  settleCallbackRun,
} from "../../../dist/index.js";
import { createRedisCallbackStores } from "../../../dist/redis.js";
import { answer, DUPLICATE_RUN, IN_PROGRESS, onceSettled, PENDING, send } from "../stacks/support/client.js";
import { KEY, occurrence } from "../stacks/support/greatwait.js";
import { environment, NODE, STACKS, typeErrors } from "../stacks/support/project.js";
import { during, serve } from "../stacks/support/servers.js";
import { start, until } from "../support/processes.js";
import { startRedis } from "../support/servers.js";
import { projectOf, redisUrl } from "./support.js";

const RECIPES = { receiver: "recipes/queue-receiver.js", worker: "recipes/queue-worker.js" };
const REDELIVERY = { attempt: 2, trigger: { kind: "redelivery", sourceAttemptId: "att_first" } };

const untouched = projectOf("examples", import.meta.dirname);
const project = projectOf("examples", import.meta.dirname);
cpSync(join(STACKS, "fixtures", "work.js"), join(project, "work.js"));
const redis = during(() => startRedis({ args: [] }));
const variables = () => ({ REDIS_URL: redisUrl(redis) });
const receiver = during(() => serve(project, [NODE, RECIPES.receiver], variables()));
const deliver = async (signed) => send(receiver.origin, await signed);

function startWorker() {
  const worker = start(NODE, [RECIPES.worker], { cwd: project, env: environment(variables()) });
  onTestFinished(() => worker.stop());
  return worker;
}

function openQueue(name = "callbacks") {
  const queue = new Queue(name, { connection: { url: redisUrl(redis) } });
  onTestFinished(() => queue.close());
  return queue;
}

const emptied = (queue) =>
  until("every job to be gone", async () => Object.values(await queue.getJobCounts()).every((n) => n === 0));

test("they type-check", async () => {
  const options = { module: "preserve", allowJs: true, checkJs: true, skipLibCheck: true, types: ["node"] };
  expect(await typeErrors(untouched, Object.values(RECIPES), options)).toEqual([]);
});

test("a failed job does not block Greatwait's retry, and no token stays in the queue", async () => {
  const due = await occurrence();
  due.failOnce();
  expect(await deliver(due.sign())).toMatchObject(PENDING);
  expect(await deliver(due.sign())).toMatchObject(IN_PROGRESS);
  expect(due.runs).toEqual([]);

  const worker = startWorker();
  expect(await due.reported()).toEqual(["failed"]);
  expect(await onceSettled(() => deliver(due.sign()))).toMatchObject(PENDING);
  expect(await due.reported(2)).toEqual(["failed", "succeeded"]);
  expect(await onceSettled(() => deliver(due.sign()))).toMatchObject(DUPLICATE_RUN);
  expect(due.runs).toEqual([{ idempotencyKey: due.occurrenceId }, { idempotencyKey: due.occurrenceId }]);
  await emptied(openQueue());

  worker.child.kill("SIGTERM");
  expect(await worker.exited).toBe(0);
});

test("a redelivery is queued, though BullMQ refuses its idempotencyKey as a job id", async () => {
  startWorker();
  const due = await occurrence();
  expect(await deliver(due.sign(REDELIVERY))).toMatchObject(PENDING);
  expect(await due.reported()).toEqual(["succeeded"]);

  const [{ idempotencyKey }] = due.runs;
  await expect(openQueue().add("work", {}, { jobId: idempotencyKey })).rejects.toThrow("cannot contain :");
});

test("a report that is refused as too late does not make BullMQ repeat the work", async () => {
  const worker = startWorker();
  const due = await occurrence();
  const signed = await due.sign();
  const { completion } = JSON.parse(new TextDecoder().decode(signed.rawBody));
  expect(await deliver(due.sign({ completion: { ...completion, token: "expired" } }))).toMatchObject(PENDING);

  await until("the report to fail", () => worker.output().includes("report_failed"));
  await emptied(openQueue());
  expect(await deliver(signed)).toMatchObject(DUPLICATE_RUN);
  expect(due.runs).toHaveLength(1);
});

test.each([
  { verdict: "succeeded", status: 200, jobs: 1 },
  { verdict: "failed", status: 202, jobs: 2 },
])("after a report with no stores, a strict redelivery waits for the verdict $verdict", async (expected) => {
  const client = new Redis(redisUrl(redis));
  onTestFinished(() => client.disconnect());
  const stores = createRedisCallbackStores({ client });
  const queue = openQueue(expected.verdict);
  const receive = createCallbackReceiver({
    ...stores,
    resolveKey: createRotatingCallbackKeyResolver({ keys: { current: KEY } }),
    strictOnceOnly: true,
    leaseMs: 1000,
    async handler({ defer, completion, deliveryId }) {
      defer();
      await queue.add("work", { completion }, { jobId: deliveryId });
    },
  });
  const due = await occurrence();
  const { completion } = JSON.parse(new TextDecoder().decode((await due.sign()).rawBody));
  const soonDue = { ...completion, deadline: new Date(Date.now() + 1000).toISOString() };
  expect(await receive(await due.sign({ completion: soonDue }))).toMatchObject(PENDING);
  const [job] = await queue.getWaiting();
  await reportCallbackCompletion(job.data.completion, "succeeded");
  expect(due.reports).toEqual(["succeeded"]);

  const redeliver = async () => receive(await due.sign(REDELIVERY));
  expect(await onceSettled(redeliver)).toMatchObject(answer(500, "run_in_doubt"));
  expect(await stores.inspect(due.occurrenceId)).toMatchObject({ state: "in_doubt" });
  expect(await queue.count()).toBe(1);

  await settleCallbackRun(stores, due.occurrenceId, expected.verdict);
  expect((await redeliver()).status).toBe(expected.status);
  expect(await queue.count()).toBe(expected.jobs);
});
