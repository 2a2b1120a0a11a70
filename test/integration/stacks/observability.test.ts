import { describe, expect, onTestFinished, test } from "vitest";
import { freePort, until } from "../support/processes.js";
import { send } from "./support/client.js";
import { KEY, occurrence } from "./support/greatwait.js";
import { exampleProject, NODE } from "./support/project.js";
import { serve } from "./support/servers.js";

const project = exampleProject();

async function start(args, variables) {
  const server = await serve(project, [NODE, ...args], variables);
  onTestFinished(() => server.stop());
  return { ...server, deliver: async (signed) => send(server.origin, await signed) };
}

describe("the OpenTelemetry recipe", () => {
  async function startRecipe() {
    const port = await freePort();
    const { deliver } = await start(["--import=./telemetry-sdk.js", "recipes/opentelemetry.js"], {
      TELEMETRY_PORT: port,
    });
    return { deliver, collected: async () => (await fetch(`http://127.0.0.1:${port}`)).json() };
  }

  test("counts every event, and times every request", async () => {
    const { deliver, collected } = await startRecipe();
    const due = await occurrence({ defer: true });
    due.failOnce();
    await deliver(due.sign({ key: { ...KEY, secret: "a guess" } }));
    await deliver(due.sign());
    await due.reported();

    const { points } = await collected();
    const counts = (name) => points[name].map(({ attributes, value }) => [attributes, value.count ?? value]);
    const once = (code) => [{ code }, 1];
    expect(counts("greatwait.events")).toEqual(
      ["invalid_signature", "deferred", "deferred_failed"].map(once),
    );
    expect(counts("greatwait.request.duration")).toEqual(["invalid_signature", "deferred"].map(once));
  });

  test("marks a failed callback's span with the cause", async () => {
    const { deliver, collected } = await startRecipe();
    const due = await occurrence();
    due.failOnce();
    await deliver(due.sign({ scheduleId: "sch_00000001", attempt: 3 }));

    const { spans } = await collected();
    expect(spans.find(({ name }) => name === "greatwait.callback")).toMatchObject({
      attributes: {
        "greatwait.code": "handler_failed",
        "greatwait.occurrence_id": due.occurrenceId,
        "greatwait.schedule_id": "sch_00000001",
        "greatwait.attempt": 3,
      },
      status: { code: 2, message: expect.stringContaining("The test failed this run.") },
    });
  });

  test("keeps the work of overlapping callbacks under their own spans", async () => {
    const { deliver, collected } = await startRecipe();
    const all = await Promise.all(Array.from({ length: 20 }, (_, at) => occurrence({ defer: at % 2 === 0 })));
    await Promise.all(all.map((due) => deliver(due.sign())));
    await Promise.all(all.map((due) => due.started()));

    const { spans } = await collected();
    const parents = spans
      .filter(({ name }) => name === "/work")
      .map(({ parent }) => spans.find(({ id }) => id === parent));
    const occurrenceIds = parents.map(({ attributes }) => attributes["greatwait.occurrence_id"]);
    expect(occurrenceIds.sort()).toEqual(all.map(({ occurrenceId }) => occurrenceId).sort());
  });
});

test.each([
  ["an ordinary error", undefined],
  ["an error whose text has the secret and the token", "text"],
  ["an error with the envelope in a field", "field"],
])("pino logs the cause of %s, and no secret or token", async (_, careless) => {
  const { deliver, output } = await start(["logging.js"]);
  const due = await occurrence({ careless });
  await deliver(due.sign({ scheduleId: "sch_00000001", attempt: 2 }));

  expect(await until("the log line", () => JSON.parse(output()))).toMatchObject({
    msg: expect.stringMatching(/Charging failed.*the ledger is down/),
    code: "handler_failed",
    occurrenceId: due.occurrenceId,
    scheduleId: "sch_00000001",
    attempt: 2,
    cause: {
      message: expect.stringContaining("the ledger is down"),
      stack: expect.stringContaining("logging.js"),
    },
  });
  expect(output()).not.toContain(KEY.secret);
  expect(output()).not.toContain(due.token);
});

test.each([
  ["attaches the token by default", {}, true],
  ["does not with the documented option", { dataCollection: { httpBodies: [] } }, false],
])("Sentry %s", async (_, options, attached) => {
  const { deliver, output } = await start(["logging.js"], { SENTRY_OPTIONS: JSON.stringify(options) });
  const due = await occurrence();
  await deliver(due.sign());
  await until("the error to be sent", () => output().includes('"exception"'));
  expect(output().includes(due.token)).toBe(attached);
});
