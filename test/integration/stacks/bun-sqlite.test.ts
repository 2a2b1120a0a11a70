import { expect, test } from "vitest";
import { exampleProject, run, tool } from "./support/project.js";

const project = exampleProject();
const inBun = async (action) =>
  JSON.parse(await run(project, tool("bun"), "--no-install", "bun-sqlite.js", action));

test("bun:sqlite passes the store checks", async () => {
  expect(await inBun("check")).not.toHaveLength(0);
});

test.each([
  {
    what: "counts a commit though the handler then throws",
    action: "crashAfterCommit",
    codes: ["handled", "duplicate_run"],
    error: "crashed",
  },
  {
    what: "rolls back with the effect",
    action: "crashBeforeCommit",
    codes: ["handler_failed", "handled"],
    error: "crashed",
  },
  {
    what: "rolls back a second transaction for the same run",
    action: "commitTwice",
    codes: ["duplicate_run"],
    error: "run_already_finished",
  },
  {
    what: "records nothing outside a transaction",
    action: "noTransaction",
    codes: ["handler_failed", "handled"],
    error: "invalid_transaction",
  },
])("finishInTransaction $what", async ({ action, codes, error }) => {
  expect(await inBun(action)).toEqual({ codes, errors: [error], payments: 1 });
});
