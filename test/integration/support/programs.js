import { existsSync, readdirSync } from "node:fs";
import { homedir } from "node:os";
import { delimiter, join } from "node:path";

/** Where `.ci/install` puts the programs that it takes from conda-forge. */
const TOOLS = process.env.GREATWAIT_TOOLS ?? join(homedir(), ".cache", "greatwait-receiver");

const POSTGRES = "/usr/lib/postgresql";

function firstOf(paths, name, how) {
  const found = paths.find((path) => existsSync(path));
  if (found) return found;
  throw new Error(`${name} is not installed. Run \`bash .ci/install\`, or: ${how}`);
}

const conda = (folder, spec) => `micromamba create -y -p ${join(TOOLS, folder)} -c conda-forge ${spec}`;

const INSTALL = {
  initdb: "apt-get install postgresql",
  postgres: "apt-get install postgresql",
  "valkey-server": conda("valkey", "valkey-server"),
};

/** The path of a program. If it is missing, throws and says how to install it. */
export function program(name) {
  const postgres = existsSync(POSTGRES)
    ? readdirSync(POSTGRES).map((major) => join(POSTGRES, major, "bin"))
    : [];
  const folders = [
    ...process.env.PATH.split(delimiter),
    "/usr/sbin",
    join(TOOLS, "valkey", "bin"),
    ...postgres,
  ];
  return firstOf(
    folders.map((folder) => join(folder, name)),
    name,
    INSTALL[name] ?? `apt-get install ${name}`,
  );
}

/** The path of a program that `.ci/install` takes from conda-forge. If it is missing, throws likewise. */
export const condaProgram = (folder, name, spec) =>
  firstOf([join(TOOLS, folder, "bin", name)], name, conda(folder, spec));

/** The path of a Node version's binary: "20", "22.13", "24" or "26". If it is missing, throws likewise. */
export function nodeBinary(version) {
  if (process.versions.node.startsWith(`${version}.`)) return process.execPath;
  return condaProgram(`node-${version}`, "node", `nodejs=${version}`);
}
