import { pool } from "./database.ts";
import { startWorker, statements } from "./statements.ts";

const worker = startWorker().on("error", console.error);

process.once("SIGTERM", async () => {
  await worker.close();
  await Promise.all([statements.close(), pool.end()]);
});
