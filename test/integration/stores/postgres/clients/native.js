import { execFileSync, spawnSync } from "node:child_process";
import { createRequire } from "node:module";
import { delimiter, dirname, join } from "node:path";
import { fileURLToPath } from "node:url";

/** Loads pg-native. Its addon is rebuilt first if it was compiled for another version of Node. */
export function loadPgNative() {
  const cwd = fileURLToPath(new URL(".", import.meta.url));
  if (spawnSync(process.execPath, ["-e", "require('libpq')"], { cwd }).status !== 0) {
    const bin = dirname(process.execPath);
    const env = {
      ...process.env,
      PATH: bin + delimiter + process.env.PATH,
      npm_config_nodedir: dirname(bin),
      // conda-forge keeps libuv's headers beside Node's.
      CPATH: join(dirname(bin), "include"),
    };
    execFileSync("npm", ["rebuild", "libpq"], { cwd, env, stdio: "pipe" });
  }
  return createRequire(import.meta.url)("pg-native");
}
