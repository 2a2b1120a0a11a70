// Builds the package and runs each suite in a process of its own on Node 24, printing Markdown tables.
// `npm run bench` runs the comparisons; `npm run bench -- clients scale` runs those suites, and `all` every one.
// ROUNDS and ROUND_MS set how long it measures, and ONLY is a regular expression for the stores to include.
import { join } from "node:path";
import { installNested, ROOT, runWith } from "../test/integration/support/prepare.js";
import { nodeBinary } from "../test/integration/support/programs.js";

/** By name: the packages under test/integration that a suite takes its drivers and runtimes from. */
const SUITES = {
  stores: ["stores", "stores/mysql", "stores/mongodb"],
  express: ["stores"],
  dynamodb: ["stores/dynamodb"],
  budgets: [],
  burst: ["stores", "stores/orm"],
  adapters: [],
  runtimes: ["stacks"],
  clients: [
    "stores",
    "stores/redis",
    "stores/mysql",
    "stores/mongodb",
    "stores/orm",
    "stores/postgres/clients",
    "stacks",
  ],
  scale: ["stores", "stores/mysql", "stores/mongodb"],
};
const COMPARISONS = ["stores", "express", "dynamodb", "budgets"];

const names = process.argv.slice(2).flatMap((name) => (name === "all" ? Object.keys(SUITES) : name));
const wanted = names.length > 0 ? names : COMPARISONS;
const unknown = wanted.find((name) => !Object.hasOwn(SUITES, name));
if (unknown) {
  console.error(`There is no suite "${unknown}". Choose from: all, ${Object.keys(SUITES).join(", ")}.`);
  process.exit(2);
}

const node = nodeBinary("24");
installNested(node, join(ROOT, "bench"));
for (const folder of wanted.flatMap((name) => SUITES[name])) {
  installNested(node, join(ROOT, "test", "integration", folder));
}
runWith(node, "npm", ["run", "--silent", "prepare"]);
for (const name of wanted) {
  console.log(`\n## ${name}\n`);
  const startedAt = Date.now();
  runWith(node, "node", ["--expose-gc", "--no-warnings", join("bench", "suites", `${name}.js`)]);
  console.log(`\nThat took ${Math.round((Date.now() - startedAt) / 1000)} s.`);
}
