// Gives the stores their turn on a connection that the user's transactions and other processes also need.
import { sleep } from "../../support/time.js";
import { turnEnd } from "../../support/turn.js";
import { fieldOf, messageOf } from "../../support/values.js";
import { unexpectedReply } from "../shared/replies.js";
import { sharedConnection } from "../shared/transaction.js";
import type { Connection } from "./database.js";

/** Runs synchronous work in a transaction of the stores' own, as soon as one can be had. */
export interface Turns {
  read<Result>(work: () => Result): Promise<Result>;
  write<Result>(work: () => Result): Promise<Result>;
}

interface Job {
  work(): unknown;
  resolve(result: unknown): void;
  reject(error: unknown): void;
  queuedAt: number;
}

interface Queue {
  begin: "BEGIN" | "BEGIN IMMEDIATE";
  jobs: Job[];
}

const MAX_WAIT_MS = 30_000;
const MAX_PAUSE_MS = 20;

/** Whether waiting can cure an error: the file's lock, a user's transaction, or a user's open iterator. */
const isOccupied = (error: unknown): boolean =>
  fieldOf(error, "code") === "shared_connection" ||
  /database is locked|connection is busy/.test(messageOf(error));

/** SQLite's own wait for a lock would block the event loop, so it is off while `work` runs. */
function withoutBusyTimeout<Result>(connection: Connection, work: () => Result): Result {
  const reply = connection.query("PRAGMA busy_timeout");
  const row = Array.isArray(reply) ? reply[0] : undefined;
  const timeout = fieldOf(row, Array.isArray(row) ? 0 : "timeout");
  if (typeof timeout !== "number" && typeof timeout !== "bigint")
    throw unexpectedReply(connection.name, reply);
  if (!timeout) return work();
  try {
    connection.exec("PRAGMA busy_timeout = 0");
    return work();
  } finally {
    connection.exec(`PRAGMA busy_timeout = ${timeout}`);
  }
}

/** Runs a queue's jobs in one transaction, so that they share the wait for the disk. */
function transact(connection: Connection, { begin, jobs }: Queue): unknown[] {
  if (!connection.begin(begin)) {
    throw sharedConnection(`It has had no break between transactions for ${MAX_WAIT_MS / 1000} s.`);
  }
  try {
    const results = jobs.map((job) => job.work());
    connection.exec("COMMIT");
    return results;
  } catch (error) {
    // Some errors, such as a full disk, have already rolled back.
    connection.begin("BEGIN");
    connection.exec("ROLLBACK");
    throw error;
  }
}

/** Settles a queue's jobs, except those that can go on waiting. */
function attempt(connection: Connection, queue: Queue): void {
  if (queue.jobs.length === 0) return;
  try {
    const results = withoutBusyTimeout(connection, () => transact(connection, queue));
    for (const [index, job] of queue.jobs.entries()) job.resolve(results[index]);
    queue.jobs = [];
  } catch (error) {
    const cutoff = isOccupied(error) ? performance.now() - MAX_WAIT_MS : Infinity;
    for (const job of queue.jobs) if (job.queuedAt < cutoff) job.reject(error);
    queue.jobs = queue.jobs.filter((job) => job.queuedAt >= cutoff);
  }
}

/** Writes keep their order, so a renewal or finish that had to wait still comes before a later claim. */
export function turnsOn(connection: Connection): Turns {
  const reads: Queue = { begin: "BEGIN", jobs: [] };
  const writes: Queue = { begin: "BEGIN IMMEDIATE", jobs: [] };
  const isIdle = () => reads.jobs.length === 0 && writes.jobs.length === 0;
  const endOfTurn = turnEnd();

  async function serveUntilIdle(): Promise<void> {
    await endOfTurn();
    for (let attempts = 0; ; attempts++) {
      attempt(connection, reads);
      attempt(connection, writes);
      if (isIdle()) return;
      await sleep(1 + Math.random() * Math.min(attempts, MAX_PAUSE_MS));
    }
  }

  const enqueue = <Result>(queue: Queue, work: () => Result) =>
    new Promise<Result>((resolve, reject) => {
      if (isIdle()) serveUntilIdle();
      queue.jobs.push({ work, resolve, reject, queuedAt: performance.now() });
    });

  return { read: (work) => enqueue(reads, work), write: (work) => enqueue(writes, work) };
}
