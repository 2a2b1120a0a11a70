import { cpSync, mkdirSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { scratchFolder } from "../stacks/support/project.js";
import { ROOT } from "../support/prepare.js";

/** A copy of a folder of examples that finds the built package, and the dependencies of `testFolder`. */
export function projectOf(examples, testFolder) {
  const project = scratchFolder(join(testFolder, ".scratch"));
  const filter = (path) => !path.endsWith("node_modules");
  cpSync(join(ROOT, examples), project, { recursive: true, filter });
  mkdirSync(join(project, "node_modules"));
  symlinkSync(ROOT, join(project, "node_modules", "greatwait-receiver"));
  return project;
}

export const postgresUrl = ({ port }) => `postgres://postgres@127.0.0.1:${port}/postgres`;
export const redisUrl = ({ port }) => `redis://127.0.0.1:${port}`;

/** How often each value occurs. */
export function tally(values) {
  const counts = {};
  for (const value of values) counts[value] = (counts[value] ?? 0) + 1;
  return counts;
}
