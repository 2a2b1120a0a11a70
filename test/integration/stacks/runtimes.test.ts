import { cpSync } from "node:fs";
import { join } from "node:path";
import pg from "pg";
import { describe, expect, onTestFinished, test } from "vitest";
import { ROOT } from "../support/prepare.js";
import { until } from "../support/processes.js";
import { nodeBinary } from "../support/programs.js";
import { startPostgres } from "../support/servers.js";
import { answer, DUPLICATE_RUN, HANDLED, send } from "./support/client.js";
import { keyVariables, occurrence } from "./support/greatwait.js";
import { exampleProject, NODE, run, tool } from "./support/project.js";
import { scenario } from "./support/scenario.js";
import { during, serve, serveWorker, WITH_NODE_MODULES, WORKERS } from "./support/servers.js";

const project = exampleProject();

describe.each(["20", "22.13", "24", "26"])("node:http on Node %s", (version) => {
  scenario(during(() => serve(project, [nodeBinary(version), "node-http.js"])));
});

describe("Bun", () => {
  const startBun = () => serve(project, [tool("bun"), "--no-install", "bun.js"]);
  const server = during(startBun);
  scenario(server);

  test("another process on the same file knows what finished", async () => {
    const other = await startBun();
    onTestFinished(() => other.stop());
    const due = await occurrence();
    expect(await send(`${server.origin}/callbacks`, await due.sign())).toMatchObject(HANDLED);
    expect(await send(`${other.origin}/callbacks`, await due.sign())).toMatchObject(DUPLICATE_RUN);
  });
});

describe("Deno", () => {
  const command = [tool("deno"), "run", "--allow-net", "--allow-env", "deno.js"];
  scenario(during(() => serve(project, command)));

  test.each([
    ["no permission", [], 202],
    ["permission for other variables", ["--allow-env=PORT"], 202],
    ["permission", ["--allow-env"], 200],
  ])("with %s to read DENO_DEPLOY, deferred work runs", async (_, flags, status) => {
    const output = await run(
      project,
      "env",
      "DENO_DEPLOY=true",
      tool("deno"),
      "run",
      ...flags,
      "deno-permissions.js",
    );
    expect(JSON.parse(output)).toEqual({ status, ran: true });
  });
});

describe.each(WORKERS)("workerd $name", ({ date }) => {
  scenario(during(() => serveWorker(project, "workers.js", date)));
});

describe.each(WORKERS)("Hono on workerd $name", ({ date, hasNode }) => {
  const server = during(() => serveWorker(project, "hono-worker.js", date));
  describe("given the context", () => scenario(server, { path: "/with-context" }));
  // With no waitUntil, workerd drops a request's work when its sender hangs up.
  describe("not given it", () => scenario(server, { awaitsDeferred: !hasNode, stopsOnHangUp: !hasNode }));
});

describe("workerd with pg on PostgreSQL", () => {
  const postgres = during(startPostgres);
  const server = during(() => {
    const variables = { DATABASE_URL: `postgres://postgres:unused@127.0.0.1:${postgres.port}/postgres` };
    return serveWorker(project, "workers-postgres.js", WORKERS[1].date, variables, WITH_NODE_MODULES);
  });
  scenario(server);

  test("overlapping requests each run once, and leave no connection open", async () => {
    const all = await Promise.all(Array.from({ length: 10 }, () => occurrence()));
    const answers = await Promise.all(all.map(async (due) => send(server.origin, await due.sign())));
    expect(answers).toMatchObject(all.map(() => HANDLED));
    expect(all.map(({ runs }) => runs.length)).toEqual(all.map(() => 1));

    const client = new pg.Client({ host: "127.0.0.1", port: postgres.port, user: "postgres" });
    await client.connect();
    onTestFinished(() => client.end());
    const connections = "SELECT 1 FROM pg_stat_activity WHERE backend_type = 'client backend'";
    await until(
      "the Worker's connections to close",
      async () => (await client.query(connections)).rowCount === 1,
    );
    expect(server.output()).not.toMatch(/different request|hung|uncaught/i);
  });
});

test("the Worker starts before its secrets are set, and runs nothing", async () => {
  const unset = Object.fromEntries(Object.keys(keyVariables()).map((name) => [name, undefined]));
  const server = await serveWorker(project, "workers.js", WORKERS[0].date, unset);
  onTestFinished(() => server.stop());
  const due = await occurrence();
  expect(await send(server.origin, await due.sign())).toMatchObject(answer(503, "keys_unavailable"));
  expect(due.runs).toEqual([]);
});

test("an example runs with the examples' own work.js", async () => {
  const untouched = join(project, "untouched");
  cpSync(join(ROOT, "examples"), untouched, { recursive: true });
  const server = await serve(untouched, [NODE, "node-http.js"]);
  onTestFinished(() => server.stop());
  const due = await occurrence();
  expect(await send(`${server.origin}/callbacks`, await due.sign())).toMatchObject(HANDLED);
  await until("its output", () => server.output().includes(`Working on ${due.occurrenceId}`));
});
