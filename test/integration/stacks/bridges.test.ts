import { describe, expect, test } from "vitest";
import { until } from "../support/processes.js";
import { answer, send } from "./support/client.js";
import { occurrence } from "./support/greatwait.js";
import { exampleProject, NODE } from "./support/project.js";
import { endlessBodies, scenario } from "./support/scenario.js";
import { during, serve } from "./support/servers.js";

const project = exampleProject();
const server = during(() => serve(project, [NODE, "bridges.js"]));

describe("h3 1", () => {
  scenario(server);
  endlessBodies(server);
});

/** Expects a signed delivery to get 500, with an event that has the cure. */
async function expectCure(path, cure) {
  const due = await occurrence();
  // With spaces, so that parsing and serializing it again changes its bytes.
  const envelope = JSON.parse(Buffer.from((await due.sign()).rawBody));
  const signed = await due.sign({ rawBody: JSON.stringify(envelope, null, 1) });
  const cures = () => server.output().split(cure).length;
  const before = cures();
  expect(await send(server.origin + path, signed)).toMatchObject(answer(500, "body_already_read"));
  await until("the event", () => cures() > before, 10_000);
  expect(due.runs).toEqual([]);
}

test.each([
  "/parsed/h3",
  "/parsed/hono",
  "/parsed/react-router",
  "/parsed/sveltekit",
  "/parsed-earlier/h3",
  "/parsed-earlier/hono",
  "/parsed-earlier/react-router",
])("express.json() above the framework is named as the cause (%s)", (path) =>
  expectCure(path, "express.json()"),
);

test.each(["h3", "hono", "react-router"])(
  "%s's own object in place of the Request is named as the cause",
  (name) => expectCure(`/unwrapped/${name}`, "Pass the Request itself"),
);
