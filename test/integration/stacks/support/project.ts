import { execFile } from "node:child_process";
import { cpSync, mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { delimiter, dirname, join } from "node:path";
import { afterAll, beforeAll } from "vitest";
import { ROOT } from "../../support/prepare.js";
import { nodeBinary } from "../../support/programs.js";

export const STACKS = join(ROOT, "test", "integration", "stacks");
export const NODE = nodeBinary("24");

/** A program of the nested package. */
export const tool = (name) => join(STACKS, "node_modules", ".bin", name);

/** A user's environment: Node 24 first, no keys, nothing of vitest's, and no tool that calls home. */
export const environment = (extra = {}) => ({
  ...Object.fromEntries(
    Object.entries(process.env).filter(
      ([name]) => !/^(GREATWAIT_ENDPOINT|VITEST|NODE_ENV$|TEST$|DATABASE_URL$)/.test(name),
    ),
  ),
  PATH: `${dirname(NODE)}${delimiter}${process.env.PATH}`,
  DO_NOT_TRACK: "1",
  NEXT_TELEMETRY_DISABLED: "1",
  NUXT_TELEMETRY_DISABLED: "1",
  ASTRO_TELEMETRY_DISABLED: "1",
  ASTRO_DISABLE_UPDATE_CHECK: "true",
  DENO_NO_UPDATE_CHECK: "1",
  DENO_DIR: join(STACKS, ".scratch", "deno-cache"),
  NO_COLOR: "1",
  npm_config_update_notifier: "false",
  npm_config_audit: "false",
  npm_config_fund: "false",
  ...extra,
});

/** Runs a program to its end and gives its standard output. A failure throws with all that it printed. */
export const run = (cwd, command, ...args) =>
  new Promise((resolve, reject) => {
    execFile(command, args, { cwd, env: environment(), timeout: 280_000 }, (error, stdout) =>
      error ? reject(new Error(`${error.message}\n${stdout}`)) : resolve(stdout),
    );
  });

/** Writes files, given as text or as JSON values by their relative paths. */
export function write(folder, files) {
  for (const [name, content] of Object.entries(files)) {
    mkdirSync(dirname(join(folder, name)), { recursive: true });
    writeFileSync(join(folder, name), typeof content === "string" ? content : JSON.stringify(content));
  }
}

/** A new folder in `parent`, removed after the file's tests. */
export function scratchFolder(parent) {
  mkdirSync(parent, { recursive: true });
  const folder = mkdtempSync(join(parent, "greatwait-"));
  afterAll(() => rmSync(folder, { recursive: true, force: true, maxRetries: 5 }));
  return folder;
}

/** Packs the built package into `folder`. No scripts: other test files are reading dist. */
export async function pack(folder) {
  const name = await run(ROOT, "npm", "pack", "--ignore-scripts", "--silent", "--pack-destination", folder);
  return join(folder, name.trim());
}

/**
 * A user's project: the unpacked tarball, the examples as they are, and the fixtures, whose `work.js`
 * replaces theirs. It lies inside the nested package, and so finds the frameworks.
 */
export function exampleProject() {
  const folder = scratchFolder(join(STACKS, ".scratch"));
  beforeAll(async () => {
    const installed = join(folder, "node_modules", "greatwait-receiver");
    mkdirSync(installed, { recursive: true });
    await run(installed, "tar", "-xzf", await pack(folder), "--strip-components=1");
    cpSync(join(ROOT, "examples"), folder, { recursive: true });
    cpSync(join(STACKS, "fixtures"), folder, { recursive: true });
    write(folder, { "package.json": { type: "module", dependencies: { "greatwait-receiver": "*" } } });
  });
  return folder;
}

/** Type-checks files under `strict`, and gives one line for each error. */
export async function typeErrors(folder, files, options) {
  const compilerOptions = { strict: true, noEmit: true, target: "es2022", types: [], ...options };
  write(folder, { "tsconfig.check.json": { compilerOptions, files } });
  const tsc = join(ROOT, "node_modules", "typescript", "bin", "tsc");
  return run(folder, NODE, tsc, "--project", "tsconfig.check.json", "--pretty", "false").then(
    () => [],
    (error) => error.message.match(/^.*error TS.*$/gm) ?? [error.message],
  );
}
