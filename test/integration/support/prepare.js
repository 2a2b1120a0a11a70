import { spawnSync } from "node:child_process";
import { existsSync, statSync } from "node:fs";
import { delimiter, dirname, join } from "node:path";
import { fileURLToPath } from "node:url";

/** The repository's root. */
export const ROOT = fileURLToPath(new URL("../../..", import.meta.url));

/** Runs a command to its end with `node` first on the PATH, and exits if it fails. */
export function runWith(node, command, args, cwd = ROOT) {
  const env = { ...process.env, PATH: `${dirname(node)}${delimiter}${process.env.PATH}` };
  const { status } = spawnSync(command, args, { cwd, env, stdio: "inherit" });
  if (status !== 0) process.exit(status ?? 1);
}

/** Installs a nested package, unless that was done since its lockfile last changed. */
export function installNested(node, folder) {
  const installed = join(folder, "node_modules", ".package-lock.json");
  const changed = statSync(join(folder, "package-lock.json")).mtimeMs;
  if (!existsSync(installed) || statSync(installed).mtimeMs < changed) runWith(node, "npm", ["ci"], folder);
}
