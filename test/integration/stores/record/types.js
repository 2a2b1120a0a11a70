import { spawnSync } from "node:child_process";
import { join } from "node:path";
import { ROOT } from "../../support/prepare.js";

/** Compiles a program under `strict`, and gives what the compiler complained of. */
export function typeErrors(file) {
  const tsc = join(ROOT, "node_modules", "typescript", "bin", "tsc");
  const flags =
    "--ignoreConfig --noEmit --strict --skipLibCheck --module nodenext --target es2023 --types node";
  const { stdout, stderr } = spawnSync(process.execPath, [tsc, ...flags.split(" "), file], {
    cwd: ROOT,
    encoding: "utf8",
  });
  return stdout + stderr;
}
