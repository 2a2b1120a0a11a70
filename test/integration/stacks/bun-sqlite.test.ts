import { expect, test } from "vitest";
import { exampleProject, run, tool } from "./support/project.js";

const project = exampleProject();
const inBun = async (action) =>
  JSON.parse(await run(project, tool("bun"), "--no-install", "bun-sqlite.js", action));

test("bun:sqlite passes the store checks", async () => {
  expect(await inBun("check")).not.toHaveLength(0);
});

test.each([
  [
    "keeps the record when the handler throws after the commit",
    "crashAfterCommit",
    "crashed",
    ["duplicate_run"],
  ],
  ["rolls back with the effect", "crashBeforeCommit", "crashed", ["handled"]],
  ["rolls back a second transaction for the same run", "commitTwice", "run_already_finished", []],
  ["records nothing outside a transaction", "noTransaction", "invalid_transaction", ["handled"]],
])("finishInTransaction %s", async (_, action, error, retries) => {
  expect(await inBun(action)).toEqual({
    codes: ["handler_failed", ...retries],
    errors: [error],
    payments: 1,
  });
});
