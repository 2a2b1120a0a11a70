import { cpSync, readdirSync, readFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { basename, join } from "node:path";
import { pathToFileURL } from "node:url";
import { build } from "esbuild";
import { beforeAll, describe, expect, test } from "vitest";
import { ROOT } from "../support/prepare.js";
import { nodeBinary } from "../support/programs.js";
import { NODE, pack, run, scratchFolder, tool, typeErrors, write } from "./support/project.js";

// Outside the repository, so that nothing resolves through its node_modules.
const scratch = scratchFolder(tmpdir());
const project = join(scratch, "project");

const { name, exports, peerDependencies = {} } = JSON.parse(readFileSync(join(ROOT, "package.json"), "utf8"));
const ENTRIES = Object.keys(exports)
  .filter((path) => !path.endsWith(".json"))
  .map((path) => name + path.slice(1));

const imports = (form) =>
  [
    form("main", name),
    form("testing", `${name}/testing`),
    ...ENTRIES.map((entry, at) => form(`entry${at}`, entry)),
  ].join("\n");
const IMPORTS = imports((local, entry) => `import * as ${local} from "${entry}";`);
const REQUIRES = imports((local, entry) => `const ${local} = require("${entry}");`);

/** Valid as JavaScript and as strict TypeScript. */
const PROGRAM = `
async function tryIt() {
  const key = { id: "key", secret: "secret" };
  const handle = main.createFetchCallbackHandler(main.createCallbackReceiver({
    ...main.createInMemoryCallbackStores(),
    resolveKey: main.createRotatingCallbackKeyResolver({ keys: { current: key } }),
    // @ts-expect-error The types are real, not any.
    handler: (delivery) => delivery.noSuchField,
  }));
  const { rawBody: body, headers } = await testing.signCallback({ key });
  const response = await handle(new Request("http://localhost", { method: "POST", body, headers }));
  const error = await testing.signCallback({ key: { id: "", secret: "" } }).catch((thrown) => thrown);
  const entries = [${ENTRIES.map((_, at) => `entry${at}`)}].filter((entry) => Object.keys(entry).length).length;
  return { status: response.status, oneErrorClass: error instanceof main.CallbackError, entries };
}
`;
const PRINT = "tryIt().then((result) => console.log(JSON.stringify(result)));";
const WORKS = { status: 200, oneErrorClass: true, entries: ENTRIES.length };

async function install(folder, ...args) {
  write(folder, { "package.json": { private: true }, "esm.mjs": IMPORTS + PROGRAM + PRINT });
  await run(folder, "npm", "install", ...args);
}
const resultOf = async (...command) => JSON.parse(await run(...command));

/** What an entry may load, where that is not just the folder of its name under src/stores. */
const OWN = {
  [name]: { folders: ["stores/memory"] },
  dynamodb: { folders: ["stores/dynamodb"], packages: ["@aws-sdk/client-dynamodb"] },
  stores: { folders: ["stores/record"] },
  testing: { folders: ["testing"] },
};

/** Follows an installed entry's imports. Gives the subpaths' source folders and the packages that it reaches. */
async function reachedFrom(entry, form) {
  const installed = join(project, "node_modules", name);
  const { metafile } = await build({
    absWorkingDir: installed,
    entryPoints: [exports[`.${entry.slice(name.length)}`][form]],
    bundle: true,
    write: false,
    metafile: true,
    format: "esm",
    packages: "external",
    logLevel: "error",
  });
  // The build puts a comment with the source's path above each piece of code.
  const code = Object.keys(metafile.inputs).map((file) => readFileSync(join(installed, file), "utf8"));
  const folders = code.join("\n").match(/(?<=^\/\/ src\/)(stores\/(?!shared)\w+|testing|cli)/gm);
  const imports = Object.values(metafile.inputs).flatMap((input) => input.imports);
  const packages = imports
    .filter(({ external, path }) => external && path !== "<runtime>")
    .map(({ path }) => path);
  return { folders: [...new Set(folders)], packages: [...new Set(packages)] };
}

describe("the tarball", () => {
  beforeAll(async () => {
    await install(project, "--offline", await pack(scratch));
    write(project, {
      "commonjs.cjs": REQUIRES + PROGRAM + PRINT,
      "esm.mts": IMPORTS + PROGRAM + PRINT,
      "commonjs.cts": IMPORTS + PROGRAM + PRINT,
      "bundled.ts": IMPORTS + PROGRAM + PRINT,
      "jest.test.js": `${REQUIRES}${PROGRAM}test("it", async () => expect(await tryIt()).toEqual(${JSON.stringify(WORKS)}));`,
    });
  });

  test("brings no other package", () => {
    expect(readdirSync(join(project, "node_modules")).filter((entry) => entry[0] !== ".")).toEqual([name]);
  });

  describe.each(["20", "22.13", "24", "26"])("on Node %s", (version) => {
    test.each(["esm.mjs", "commonjs.cjs"])("works from %s", async (file) => {
      expect(await resultOf(project, nodeBinary(version), file)).toEqual(WORKS);
    });
  });

  test("works under Jest with no configuration", async () => {
    const flags = ["--json", "--no-watchman", `--cacheDirectory=${join(scratch, "jest-cache")}`];
    expect(await resultOf(project, NODE, tool("jest"), ...flags)).toMatchObject({
      success: true,
      numPassedTests: 1,
    });
  });

  test.each([
    ["node16", "node16", ["esm.mts", "commonjs.cts"]],
    ["bundler", "esnext", ["bundled.ts"]],
  ])("has types under %s, which need no @types package", async (moduleResolution, module, files) => {
    expect(await typeErrors(project, files, { module, moduleResolution, skipLibCheck: false })).toEqual([]);
  });

  describe.each(["import", "require"])("with %s", (form) => {
    test.each(ENTRIES)("%s loads no other subpath's code or peer", async (entry) => {
      const own = OWN[basename(entry)] ?? { folders: [`stores/${basename(entry)}`] };
      const { folders, packages } = await reachedFrom(entry, form);
      expect(folders).toEqual(own.folders);
      expect(packages).toEqual(own.packages ?? []);
    });
  });

  test("bundles for an edge runtime, with no Node import", async () => {
    const { warnings } = await build({
      entryPoints: [join(project, "esm.mjs")],
      outfile: join(scratch, "edge.mjs"),
      bundle: true,
      format: "esm",
      platform: "browser",
      external: Object.keys(peerDependencies),
      conditions: ["edge-light", "workerd", "worker"],
    });
    expect(warnings).toEqual([]);
    expect(await resultOf(scratch, NODE, "edge.mjs")).toEqual(WORKS);
  });
});

test("a git URL installs, builds itself, and can be imported", { timeout: 300_000 }, async () => {
  // A repository of the working tree, so that uncommitted changes are tested too.
  const repository = join(scratch, "repository");
  const filter = (path) => !["node_modules", "dist", ".git", ".scratch"].includes(basename(path));
  cpSync(ROOT, repository, { recursive: true, filter });
  const git = (...args) =>
    run(repository, "git", "-c", "user.name=test", "-c", "user.email=test@localhost", ...args);
  await git("init");
  await git("add", ".");
  await git("commit", "--message", "Snapshot");

  const user = join(scratch, "from-git");
  await install(user, "--prefer-offline", `git+${pathToFileURL(repository)}`);
  expect(await resultOf(user, NODE, "esm.mjs")).toEqual(WORKS);
});
