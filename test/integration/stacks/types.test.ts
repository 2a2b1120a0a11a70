import { mkdirSync, readdirSync, readFileSync, symlinkSync } from "node:fs";
import { dirname, join } from "node:path";
import { beforeAll, describe, expect, test } from "vitest";
import { ROOT } from "../support/prepare.js";
import { exampleProject, run, tool, typeErrors, write } from "./support/project.js";

const project = exampleProject();
const read = (...path) => readFileSync(join(ROOT, ...path), "utf8");

/** The pages' TypeScript and JavaScript blocks, padded so that an error's line is the page's. */
const BLOCKS = ["README.md", ...readdirSync(join(ROOT, "docs")).map((page) => `docs/${page}`)]
  .filter((page) => page.endsWith(".md"))
  .flatMap((page) => {
    const text = read(page);
    const fences = text.matchAll(/^ *```(ts|typescript|js|javascript)\b.*\n([\s\S]*?)^ *```/gm);
    return Array.from(fences, ({ 1: language, 2: code, index }) => {
      const line = text.slice(0, index).split("\n").length;
      return [`pages/${page}.${line}.${language[0]}s`, "\n".repeat(line) + code];
    });
  });

/** The examples that docs/stacks.md links to, with their own work.js. */
const EXAMPLES = [...new Set(read("docs/stacks.md").match(/examples\/[\w/-]+\.[jt]s/g))].map((path) => [
  path,
  read(path),
]);

/** Each runtime's globals clash with the others', so a file is checked with those of the first that it names. */
const RUNTIMES = [
  { name: "Deno", pattern: /\bDeno\./ },
  {
    name: "Workers",
    pattern: /"cloudflare:/,
    types: ["@cloudflare/workers-types"],
    extra: ["worker-env.d.ts"],
  },
  { name: "Bun", pattern: /"bun:|\bBun\./, types: ["bun"] },
  { name: "Node", pattern: /^/, types: ["node"], lib: ["es2023", "dom"] },
];
const runtimeOf = ([, code]) => RUNTIMES.find(({ pattern }) => pattern.test(code));

beforeAll(() => {
  // The database drivers that the pages import are installed for the store tests.
  const stores = join(ROOT, "test", "integration", "stores");
  for (const name of Object.keys(JSON.parse(readFileSync(join(stores, "package.json"))).devDependencies)) {
    const link = join(project, "node_modules", name);
    mkdirSync(dirname(link), { recursive: true });
    symlinkSync(join(stores, "node_modules", name), link);
  }
  write(project, Object.fromEntries([...BLOCKS, ...EXAMPLES]));
});

async function errorsIn(sources, runtime, ambient) {
  const files = sources.filter((source) => runtimeOf(source) === runtime).map(([path]) => path);
  const { types, lib = ["es2023"], extra = [] } = runtime;
  if (!types) {
    write(project, { "deno.json": { compilerOptions: { checkJs: true } } });
    return run(project, tool("deno"), "check", "--quiet", ...files).then(
      () => [],
      (error) => [error.message],
    );
  }
  const errors = await typeErrors(project, [...files, ...ambient, ...extra], {
    module: "preserve",
    moduleDetection: "force",
    allowJs: true,
    checkJs: true,
    experimentalDecorators: true,
    skipLibCheck: true,
    types,
    lib,
  });
  // JavaScript has no annotations, so a parameter's implicit `any` is no fault there.
  return errors.filter((error) => !/\.js\(.*error TS70(06|31)/.test(error));
}

describe.each([
  ["the code blocks of the README and the docs", BLOCKS, ["user-names.d.ts"]],
  ["the examples", EXAMPLES, []],
])("%s", (_, sources, ambient) => {
  test.each([...new Set(sources.map(runtimeOf))])("type-check on $name", async (runtime) => {
    expect(await errorsIn(sources, runtime, ambient)).toEqual([]);
  });
});

test("a block that misuses the package is caught", async () => {
  const wrong = ["wrong.js", 'import { CallbackError } from "greatwait-receiver"; CallbackError.nothing;'];
  write(project, Object.fromEntries([wrong]));
  expect(await errorsIn([wrong], runtimeOf(wrong), [])).toEqual([expect.stringContaining("TS2339")]);
});
