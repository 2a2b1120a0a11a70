// Builds the package, installs the nested test packages, and runs the integration tests.
// Arguments go to vitest: `npm run test:integration -- stores/` runs one folder.
import { existsSync, readdirSync } from "node:fs";
import { join } from "node:path";
import { installNested, ROOT, runWith } from "./support/prepare.js";
import { nodeBinary } from "./support/programs.js";

// The tests need node:sqlite, which came with Node 22.13.
const [major, minor] = process.versions.node.split(".").map(Number);
const node = major > 22 || (major === 22 && minor >= 13) ? process.execPath : nodeBinary("24");

function installPackagesUnder(folder) {
  if (existsSync(join(folder, "package-lock.json"))) installNested(nodeBinary("24"), folder);
  for (const entry of readdirSync(folder, { withFileTypes: true })) {
    if (entry.isDirectory() && entry.name !== "node_modules") installPackagesUnder(join(folder, entry.name));
  }
}

installPackagesUnder(join(ROOT, "test", "integration"));
runWith(node, "npm", ["run", "--silent", "prepare"]);
runWith(node, "node", [
  "node_modules/vitest/vitest.mjs",
  "run",
  "--project",
  "integration",
  ...process.argv.slice(2),
]);
