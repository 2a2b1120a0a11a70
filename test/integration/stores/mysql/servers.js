// Throwaway MySQL and MariaDB servers on loopback, each with an empty database `app` and default durability.
import { execFile } from "node:child_process";
import { writeFileSync } from "node:fs";
import { userInfo } from "node:os";
import { join } from "node:path";
import { promisify } from "node:util";
import { freePort } from "../../support/processes.js";
import { condaProgram, program } from "../../support/programs.js";
import { scratchFolder, server } from "../../support/servers.js";

const run = promisify(execFile);

/** How to reach a server with mysql2. */
export const addressOf = (port) => ({ host: "127.0.0.1", port, user: "root", database: "app" });

async function answers(port) {
  const { createConnection } = await import("mysql2/promise");
  await (await createConnection(addressOf(port))).end();
  return true;
}

async function startServer(binary, initialize, ownFlags) {
  const [folder, port] = [scratchFolder(), await freePort()];
  const shared = ["--no-defaults", `--user=${userInfo().username}`, `--datadir=${join(folder, "data")}`];
  await initialize(shared);
  writeFileSync(join(folder, "init.sql"), "CREATE DATABASE IF NOT EXISTS app;\n");
  const flags = [
    "--bind-address=127.0.0.1",
    `--port=${port}`,
    `--socket=${join(folder, "socket")}`,
    `--init-file=${join(folder, "init.sql")}`,
    "--performance-schema=OFF",
  ];
  const command = [binary, [...shared, ...flags, ...ownFlags]];
  return server({ port, folder, command, ready: () => answers(port) });
}

function startMysql(major) {
  const mysqld = condaProgram(`mysql-${major}`, "mysqld", `mysql-server=${major}`);
  return startServer(mysqld, (flags) => run(mysqld, [...flags, "--initialize-insecure"]), ["--mysqlx=OFF"]);
}

function startMariadb() {
  const passwordless = ["--auth-root-authentication-method=normal", "--skip-test-db"];
  const initialize = (flags) => run(program("mariadb-install-db"), [...flags, ...passwordless]);
  return startServer(program("mariadbd"), initialize, []);
}

/** By name: how to start each server. */
export const MYSQL_SERVERS = {
  "MySQL 8": () => startMysql(8),
  "MySQL 9": () => startMysql(9),
  MariaDB: startMariadb,
};
