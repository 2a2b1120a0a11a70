// The export: queued by the receiver, and built by a worker.
import { Queue, Worker } from "bullmq";
import { type CallbackCompletion, runCallbackJob } from "greatwait-receiver";
import { prisma, stores } from "./database.ts";

interface StatementJob {
  customer: string;
  completion: CallbackCompletion | undefined;
}

const connection = { url: process.env.REDIS_URL ?? "redis://localhost" };

export const statements = new Queue<StatementJob>("statements", {
  connection,
  // A job holds the completion's secret token, so none is kept.
  defaultJobOptions: { attempts: 3, backoff: 1000, removeOnComplete: true, removeOnFail: true },
});

async function buildStatement(customer: string, idempotencyKey: string) {
  const invoices = await prisma.invoice.findMany({ where: { customer }, orderBy: { id: "asc" } });
  const csv = ["invoice,cents", ...invoices.map(({ id, cents }) => `${id},${cents}`)].join("\n");
  await prisma.statement.createMany({ data: { idempotencyKey, csv }, skipDuplicates: true });
}

export const startWorker = () =>
  new Worker<StatementJob>(
    statements.name,
    ({ data: { customer, completion } }) =>
      runCallbackJob(completion, ({ idempotencyKey }) => buildStatement(customer, idempotencyKey), {
        stores,
        onEvent: console.error,
      }),
    { connection },
  );
