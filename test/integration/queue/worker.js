// A BullMQ worker that goes wrong as each job's plan says. It notes in PostgreSQL all that it does.
import { setTimeout as sleep } from "node:timers/promises";
import { Worker } from "bullmq";
import { runCallbackJob } from "../../../dist/index.js";
import { connection, leaseMs, pool, stores } from "./member.js";

const note = (id, what) => pool.query("INSERT INTO notes VALUES ($1, $2)", [id, what]);

/** Ends this process with no clean-up, the first time that any worker gets this far with this run. */
async function dieIfPlanned({ diesAt }, id, point) {
  if (diesAt !== point) return;
  const { rowCount } = await pool.query("INSERT INTO deaths VALUES ($1) ON CONFLICT DO NOTHING", [id]);
  if (rowCount === 1) process.kill(process.pid, "SIGKILL");
}

async function work(plan, job) {
  const id = job.idempotencyKey;
  await note(id, "started");
  await sleep(plan.workMs ?? 0);
  await dieIfPlanned(plan, id, "work");

  const transaction = await pool.connect();
  try {
    await transaction.query("BEGIN");
    await transaction.query("INSERT INTO effects VALUES ($1)", [id]);
    await stores.finishInTransaction(transaction, job);
    await dieIfPlanned(plan, id, "transaction");
    await transaction.query("COMMIT");
  } catch (error) {
    await transaction.query("ROLLBACK");
    throw error;
  } finally {
    transaction.release();
  }
  await dieIfPlanned(plan, id, "report");
}

async function runJob({ id, data: { plan, completion }, attemptsMade }) {
  if (plan.throws === "before" && attemptsMade === 0) throw new Error("The plan fails this try.");
  const lateFetch = (url, init) => sleep(plan.reportAfterMs ?? 0).then(() => fetch(url, init));
  const options = { stores, leaseMs, fetch: lateFetch };
  const { outcome, reported, error } = await runCallbackJob(completion, (job) => work(plan, job), options);
  if (outcome === "failed") await note(id, `failed: ${error.message}`);
  else await note(id, reported || outcome === "busy" ? outcome : `${outcome}, not reported`);
  if (plan.throws === "after") throw new Error("The plan fails every try.");
}

// Short locks, so that a dead worker's jobs come back within the test.
const options = { connection, concurrency: 300, lockDuration: leaseMs, stalledInterval: 1000 };
new Worker("work", runJob, options).on("error", console.error);
