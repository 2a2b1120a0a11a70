import { cpSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, onTestFinished, test } from "vitest";
import { ROOT } from "../support/prepare.js";
import { until } from "../support/processes.js";
import { nodeBinary } from "../support/programs.js";
import { answer, DUPLICATE_RUN, HANDLED, send } from "./support/client.js";
import { keyVariables, occurrence } from "./support/greatwait.js";
import { exampleProject, NODE, tool } from "./support/project.js";
import { scenario } from "./support/scenario.js";
import { during, serve, serveWorker, WORKERS } from "./support/servers.js";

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
});

describe.each(WORKERS)("workerd $name", ({ date }) => {
  scenario(during(() => serveWorker(project, "workers.js", date)));
});

describe("Hono on workerd", () => {
  scenario(during(() => serveWorker(project, "hono-worker.js", WORKERS[0].date)));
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
