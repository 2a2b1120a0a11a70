// Runs the invoice example, and each code block of docs/transactions.md, as a process of its own.
import { mkdirSync, readFileSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, it, onTestFinished } from "vitest";
import { signCallback } from "../../../dist/testing.js";
import { ROOT } from "../support/prepare.js";
import { freePort, startListening } from "../support/processes.js";
import { nodeBinary } from "../support/programs.js";
import { scratchFolder, startPostgres } from "../support/servers.js";
import { redelivery, useServer, useStores } from "./harness.js";

const key = { id: "key_invoices", secret: "invoice-test-secret" };
const read = (path) => readFileSync(join(ROOT, path), "utf8");
const blocks = Array.from(read("docs/transactions.md").matchAll(/```ts\n([^`]+)```/g), ([, code]) => code);

// The block's handler runs twice, as it would if a second worker took over a lost lease.
const served = (library) => `${blocks.find((code) => code.includes(`from "${library}`))}
import { createServer } from "node:http";
import { createCallbackReceiver, createNodeCallbackMiddleware } from "greatwait-receiver";
const twice = async (delivery) => {
  await handler(delivery);
  try { await handler(delivery); } catch (error) { if (error.code !== "run_already_finished") throw error; }
};
const receive = createCallbackReceiver({ ...stores, handler: twice, strictOnceOnly: true, resolveKey: () => "${key.secret}" });
createServer(createNodeCallbackMiddleware(receive)).listen(process.env.PORT, "127.0.0.1");`;

describe("an invoice is charged exactly once", () => {
  const server = useServer(startPostgres);

  it.each([
    ["the example", read("examples/charge-invoice.js"), "pg"],
    ["Kysely", served("kysely"), "pg"],
    ["Drizzle", served("drizzle-orm"), "pg"],
    ["better-sqlite3", served("better-sqlite3"), "node:sqlite"],
  ])("by %s", async (_, code, driver) => {
    const folder = scratchFolder();
    onTestFinished(() => rmSync(folder, { recursive: true }));
    mkdirSync(join(folder, "node_modules"));
    symlinkSync(ROOT, join(folder, "node_modules", "greatwait-receiver"));
    for (const name of ["pg", "kysely", "drizzle-orm", "better-sqlite3"]) {
      symlinkSync(join(import.meta.dirname, "node_modules", name), join(folder, "node_modules", name));
    }
    writeFileSync(join(folder, "app.mts"), code);
    const { query } = await useStores({ port: server.port, path: join(folder, "app.db") }, driver);
    await query("DROP TABLE IF EXISTS charges");
    await query("CREATE TABLE charges (invoice_id text, cents integer CHECK (cents > 0))");

    const port = await freePort();
    const env = {
      PORT: port,
      PGHOST: "127.0.0.1",
      PGPORT: server.port,
      PGUSER: "postgres",
      DATABASE_URL: `postgres://postgres@127.0.0.1:${server.port}`,
      GREATWAIT_ENDPOINT_KEY_ID: key.id,
      GREATWAIT_ENDPOINT_SECRET: key.secret,
    };
    const app = await startListening(port, nodeBinary("24"), ["app.mts"], { cwd: folder, env });
    onTestFinished(() => app.stop());

    const occurrenceId = `occ_${port}`;
    async function charge(cents, fields) {
      const { rawBody: body, headers } = await signCallback({
        key,
        occurrenceId,
        data: { invoiceId: "inv_1", cents },
        ...fields,
      });
      return (await (await fetch(`http://127.0.0.1:${port}`, { method: "POST", body, headers })).json()).code;
    }
    const codes = [await charge(-1), await charge(500), await charge(500), await charge(500, redelivery(4))];
    expect(codes).toEqual(["handler_failed", "handled", "duplicate_run", "duplicate_run"]);
    expect(await query("SELECT * FROM charges")).toEqual([{ invoice_id: "inv_1", cents: 500 }]);
  });
});
