// Builds the package and runs each suite in a process of its own on Node 24, printing Markdown tables.
// `npm run bench -- receive stores` runs only those suites.
import { join } from "node:path";
import { installNested, ROOT, runWith } from "../test/integration/support/prepare.js";
import { nodeBinary } from "../test/integration/support/programs.js";

const SUITES = ["receive", "http", "stores", "interfaces", "runtimes", "memory", "scale"];

const wanted = process.argv.length > 2 ? process.argv.slice(2) : SUITES;
const unknown = wanted.find((name) => !SUITES.includes(name));
if (unknown) {
  console.error(`There is no suite "${unknown}". Choose from: ${SUITES.join(", ")}.`);
  process.exit(2);
}

const node = nodeBinary("24");
installNested(node, join(ROOT, "bench"));
if (wanted.includes("runtimes")) installNested(node, join(ROOT, "test", "integration", "stacks"));
runWith(node, "npm", ["run", "--silent", "prepare"]);
for (const name of wanted) {
  console.log(`\n## ${name}\n`);
  runWith(node, "node", ["--expose-gc", "--no-warnings", join("bench", "suites", `${name}.js`)]);
}
