// Runs the invoice example, and each page's code block on transactions, as a process of its own.
import { mkdirSync, readFileSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, it, onTestFinished } from "vitest";
import { signCallback } from "../../../dist/testing.js";
import { ROOT } from "../support/prepare.js";
import { freePort, startListening } from "../support/processes.js";
import { nodeBinary } from "../support/programs.js";
import { scratchFolder } from "../support/servers.js";
import { BACKENDS } from "./backends.js";
import { redelivery, useStores } from "./harness.js";

const key = { id: "key_invoices", secret: "invoice-test-secret" };
const read = (path) => readFileSync(join(ROOT, path), "utf8");

/** Serves a page's handler. It runs twice, as it would if a second worker took over a lost lease. */
function served(page) {
  const blocks = Array.from(read(page).matchAll(/```ts\n([^`]+)```/g), ([, code]) => code);
  return `${blocks.find((code) => code.includes("finishInTransaction"))}
import { createServer } from "node:http";
import { createCallbackReceiver, createNodeCallbackMiddleware } from "greatwait-receiver";
const twice = async (delivery) => {
  await handler(delivery);
  try { await handler(delivery); } catch (error) { if (error.code !== "run_already_finished") throw error; }
};
const receive = createCallbackReceiver({ ...stores, handler: twice, strictOnceOnly: true, resolveKey: () => "${key.secret}" });
createServer(createNodeCallbackMiddleware(receive)).listen(process.env.PORT, process.env.HOST);`;
}

/** A folder in which this package and the drivers can be imported. */
function useProject() {
  const folder = scratchFolder();
  onTestFinished(() => rmSync(folder, { recursive: true }));
  const link = (name, target) => symlinkSync(target, join(folder, "node_modules", name));
  mkdirSync(join(folder, "node_modules"));
  link("greatwait-receiver", ROOT);
  link("mysql2", join(import.meta.dirname, "mysql", "node_modules", "mysql2"));
  for (const name of ["pg", "kysely", "better-sqlite3"])
    link(name, join(import.meta.dirname, "node_modules", name));
  return folder;
}

it.each([
  { path: "examples/charge-invoice.js", backend: "PostgreSQL", driver: "pg" },
  { path: "docs/transactions.md", backend: "PostgreSQL", driver: "pg" },
  { path: "docs/stores/mysql.md", backend: "MariaDB", driver: "mysql2" },
  { path: "docs/stores/sqlite.md", driver: "node:sqlite" },
])("$path charges an invoice exactly once", async ({ path, backend, driver }) => {
  const server = await BACKENDS[backend]?.start();
  onTestFinished(() => server?.stop());
  const folder = useProject();
  writeFileSync(join(folder, "app.mts"), path.endsWith(".md") ? served(path) : read(path));
  const { query } = await useStores({ port: server?.port, path: join(folder, "app.db") }, driver);
  await query("CREATE TABLE charges (invoice_id text, cents integer CHECK (cents > 0))");

  const port = await freePort();
  const address = `127.0.0.1:${server?.port}`;
  const env = {
    HOST: "127.0.0.1",
    PORT: port,
    PGHOST: "127.0.0.1",
    PGPORT: server?.port,
    PGUSER: "postgres",
    DATABASE_URL: driver === "mysql2" ? `mysql://root@${address}/app` : `postgres://postgres@${address}`,
    GREATWAIT_ENDPOINT_KEY_ID: key.id,
    GREATWAIT_ENDPOINT_SECRET: key.secret,
  };
  const app = await startListening(port, nodeBinary("24"), ["app.mts"], { cwd: folder, env });
  onTestFinished(() => app.stop());

  async function charge(cents, fields) {
    const data = { invoiceId: "inv_1", cents };
    const { rawBody: body, headers } = await signCallback({ key, occurrenceId: "occ_1", data, ...fields });
    const response = await fetch(`http://127.0.0.1:${port}`, { method: "POST", body, headers });
    return (await response.json()).code;
  }
  const codes = [await charge(-1), await charge(500), await charge(500), await charge(500, redelivery(4))];
  expect(codes).toEqual(["handler_failed", "handled", "duplicate_run", "duplicate_run"]);
  expect(await query("SELECT * FROM charges")).toEqual([{ invoice_id: "inv_1", cents: 500 }]);
});
