import { cpSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { ROOT } from "../support/prepare.js";
import { exampleProject, NODE, run, tool, write } from "./support/project.js";

const project = exampleProject();
const TESTS_IN_SUITE = 18;

/** When a test file turns fake timers on, as the code that goes before and after its imports. */
const moments = (runner) => ({
  "before-import": { before: `${runner}.useFakeTimers();` },
  "after-import": { after: `${runner}.useFakeTimers();` },
  "in-each-test": {
    after: `beforeEach(() => void ${runner}.useFakeTimers()); afterEach(() => void ${runner}.useRealTimers());`,
  },
  "only-during-import": { before: `${runner}.useFakeTimers();`, after: `${runner}.useRealTimers();` },
});

const testFile = (load, { before = "", after = "" }) => `${before}
  const main = ${load}("greatwait-receiver");
  const sqlite = ${load}("greatwait-receiver/sqlite");
  const testing = ${load}("greatwait-receiver/testing");
  const suite = ${load}("./suite.cjs");
  ${after}
  (suite.default ?? suite)({ test, expect }, { main, sqlite, testing });`;

/** Writes a folder of test files, runs a test runner there, and expects every test to pass. */
async function expectToPass(name, { load, extension, cases, files, command }) {
  const folder = join(project, name);
  cpSync(join(project, "fake-timers"), folder, { recursive: true });
  write(folder, files);
  for (const [moment, code] of Object.entries(cases)) {
    write(folder, { [`${moment}.test.${extension}`]: testFile(load, code) });
  }
  const result = JSON.parse(await run(folder, NODE, ...command));
  expect(result).toMatchObject({ success: true, numPassedTests: Object.keys(cases).length * TESTS_IN_SUITE });
}

const inJest = (config, cases) => ({
  load: "require",
  extension: "js",
  cases,
  files: { "package.json": { jest: { transform: {}, cacheDirectory: "<rootDir>/.cache", ...config } } },
  command: [tool("jest"), "--json", "--no-watchman", "--runInBand", "--bail", "--forceExit"],
});

const inVitest = (config, cases) => ({
  load: "await import",
  extension: "mjs",
  cases,
  files: {
    "vitest.config.mjs": `export default ${JSON.stringify({ test: { globals: true, ...config } })};`,
    "setup.mjs": "vi.useFakeTimers();",
  },
  command: [
    join(ROOT, "node_modules/vitest/vitest.mjs"),
    "run",
    "--reporter=json",
    "--no-file-parallelism",
    "--bail=1",
  ],
});

const LEGACY = "jest.useFakeTimers({ legacyFakeTimers: true });";

test("Jest's fake timers, turned on in the test file", () =>
  expectToPass(
    "jest",
    inJest(
      {},
      { ...moments("jest"), "legacy-before": { before: LEGACY }, "legacy-after": { after: LEGACY } },
    ),
  ));

test("Jest's fake timers, turned on in its configuration", () =>
  expectToPass("jest-config", inJest({ fakeTimers: { enableGlobally: true } }, { configured: {} })));

test("Vitest's fake timers, turned on in the test file", () =>
  expectToPass("vitest", inVitest({}, moments("vi"))));

test("Vitest's fake timers, turned on in a set-up file", () =>
  expectToPass("vitest-config", inVitest({ setupFiles: "./setup.mjs" }, { configured: {} })));
