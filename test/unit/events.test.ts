import { hostname } from "node:os";
import { expect, it } from "vitest";
import { describeCause } from "../../src/support/cause.js";
import { createDatabase } from "../support/backend.js";
import { copyOf } from "../support/completion.js";
import { key, redelivery, setUp, startRun } from "../support/receiver.js";

async function eventFor(thrown) {
  const { deliver, events } = setUp({ handler: () => Promise.reject(thrown) });
  await deliver();
  return events[0];
}

it("has the schedule, attempt and trigger only once the envelope is verified", async () => {
  const { deliver, events } = setUp();
  const fields = { scheduleId: "sch_test00001", ...redelivery(3) };
  await deliver(fields);
  await deliver({ ...fields, key: { ...key, secret: "guess" } });
  expect(events[0]).toMatchObject(fields);
  for (const name of Object.keys(fields)) expect(events[1]).not.toHaveProperty(name);
});

it("keeps the error as it was thrown, and its chain of causes through JSON", async () => {
  const error = Object.assign(new TypeError("Query failed.", { cause: new Error("Disk full.") }), {
    code: "53100",
  });
  const event = await eventFor(error);
  expect(event.error).toBe(error);
  expect(copyOf(event)).toMatchObject({
    message: "The work failed. Cause: Query failed. <- Disk full.",
    cause: { name: "TypeError", code: "53100", message: "Query failed. <- Disk full.", stack: error.stack },
  });
});

it.each([
  ["text", "card declined", "card declined"],
  ["a number", 42, "42"],
  ["an object with no prototype", Object.create(null), ""],
])("describes %s that was thrown", async (_, thrown, message) => {
  expect((await eventFor(thrown)).cause).toEqual({ message });
});

it("bounds a cause that is huge, or is its own cause", () => {
  const error = new Error("x".repeat(100_000));
  error.cause = error;
  expect(describeCause(error, []).message).toHaveLength(4000);
});

it("blanks the secret and the token out of the cause", async () => {
  // Short ones, so that the suite's own scan lets them through in `error`.
  const completion = { token: "tok_4711", url: "https://greatwait.example/" };
  const { deliver, events } = setUp({
    resolveKey: () => "sec_0815",
    handler: ({ envelope }) => Promise.reject(new Error(`${envelope.completion.token} and sec_0815`)),
  });
  await deliver({ completion, key: { ...key, secret: "sec_0815" } });
  expect(events[0].cause.message).toBe("[secret] and [secret]");
  expect(JSON.stringify(events)).not.toMatch(/tok_4711|sec_0815/);
});

it("says on in_progress who holds the run and since when", async () => {
  const receiver = setUp({ stores: createDatabase().connect() });
  const before = Date.now();
  const run = await startRun(receiver);
  await receiver.deliver();
  const [{ holder, since }] = receiver.events;
  expect(holder).toBe(`${hostname()}:${process.pid}`);
  expect(since.getTime()).toBeGreaterThanOrEqual(before);
  run.open();
});
