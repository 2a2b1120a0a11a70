import { describe, expect, onTestFinished, test } from "vitest";
import { isListening, until } from "../support/processes.js";
import { answer, DUPLICATE_RUN, HANDLED, PENDING, send } from "./support/client.js";
import { KEY, keyVariables, occurrence } from "./support/greatwait.js";
import { exampleProject, NODE } from "./support/project.js";
import { during, serve, serveRedis } from "./support/servers.js";

const project = exampleProject();
const redis = during(() => serveRedis(project));

async function serveRecipe(name, variables) {
  const server = await serve(project, [NODE, `recipes/${name}.js`], {
    ...redis.variables,
    ...variables,
  });
  onTestFinished(() => server.stop());
  return { ...server, deliver: async (signed, path = "/") => send(server.origin + path, await signed) };
}

test("tenants share stores, but neither keys nor claims", async () => {
  const southKey = { id: KEY.id, secret: "the south's secret" };
  const variables = {
    TENANTS: "north,south",
    ...keyVariables("NORTH_"),
    ...keyVariables("SOUTH_", southKey),
  };
  const { deliver } = await serveRecipe("tenants", variables);
  const due = await occurrence();
  const deliveryId = "dlv_the_same_for_both";
  expect(await deliver(due.sign(), "/callbacks/south")).toMatchObject(answer(401, "invalid_signature"));
  expect(await deliver(due.sign({ deliveryId }), "/callbacks/north")).toMatchObject(HANDLED);
  expect(await deliver(due.sign({ deliveryId, key: southKey }), "/callbacks/south")).toMatchObject(HANDLED);
  expect(await deliver(due.sign(), "/callbacks/north")).toMatchObject(DUPLICATE_RUN);
  expect(due.runs).toEqual(
    ["north", "south"].map((tenant) => ({ tenant, idempotencyKey: `${tenant}:${due.occurrenceId}` })),
  );
});

describe("on SIGTERM", () => {
  async function terminate(server) {
    server.child.kill("SIGTERM");
    await until("the port to close", async () => !(await isListening(server.port)));
  }

  test("running work is answered and deferred work is reported before the exit", async () => {
    const server = await serveRecipe("shutdown", { SHUTDOWN_MS: "100000" });
    const [running, deferred] = [await occurrence(), await occurrence({ defer: true })];
    const [endRunning, endDeferred] = [running.hold(), deferred.hold()];
    const answered = server.deliver(running.sign());
    expect(await server.deliver(deferred.sign())).toMatchObject(PENDING);
    await running.started();

    await terminate(server);
    endRunning();
    expect(await answered).toMatchObject(HANDLED);
    // Long enough for a process that does not wait to be gone.
    await new Promise((waited) => setTimeout(waited, 300));
    endDeferred();
    expect(await server.exited).toBe(0);
    expect(deferred.reports).toEqual(["succeeded"]);
  });

  test("work that hangs is given up, and never reported", async () => {
    const server = await serveRecipe("shutdown", { SHUTDOWN_MS: "100" });
    const due = await occurrence({ defer: true });
    due.hold();
    expect(await server.deliver(due.sign())).toMatchObject(PENDING);
    await terminate(server);
    expect(await server.exited).toBe(1);
    expect(due.reports).toEqual([]);
  });
});
