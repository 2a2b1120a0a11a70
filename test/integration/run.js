// Builds the package, installs the nested test packages, and runs the integration tests.
// Arguments go to vitest: `npm run test:integration -- stores/` runs one folder.
import { existsSync, readdirSync } from "node:fs";
import { join } from "node:path";
import { installNested, ROOT, runWith } from "./support/prepare.js";
import { nodeBinary } from "./support/programs.js";

// The tests need node:sqlite, which came with Node 22.13.
const [major, minor] = process.versions.node.split(".").map(Number);
const node = major > 22 || (major === 22 && minor >= 13) ? process.execPath : nodeBinary("24");

const here = join(ROOT, "test", "integration");
for (const name of readdirSync(here)) {
  if (existsSync(join(here, name, "package-lock.json"))) installNested(nodeBinary("24"), join(here, name));
}
runWith(node, "npm", ["run", "--silent", "prepare"]);
runWith(node, "node", [
  "node_modules/vitest/vitest.mjs",
  "run",
  "--project",
  "integration",
  ...process.argv.slice(2),
]);
