// Throwaway servers on free loopback ports. Each has `kill`, `restart` and `stop`, which also removes its data.
import { execFile } from "node:child_process";
import { chmodSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { promisify } from "node:util";
import { freePort, startListening, until } from "./processes.js";
import { program } from "./programs.js";

const run = promisify(execFile);

/** A new folder that a server may write to, whichever user it runs as. */
export function scratchFolder() {
  const folder = mkdtempSync(join(tmpdir(), "greatwait-"));
  chmodSync(folder, 0o777);
  return folder;
}

/** PostgreSQL and PgBouncer refuse to run as root. */
const unprivileged = (command, args) =>
  process.getuid() === 0
    ? ["setpriv", ["--reuid", "postgres", "--regid", "postgres", "--init-groups", command, ...args]]
    : [command, args];

/** Starts a server, and gives the means to crash, restart and stop it. */
export async function server({ port, folder, command, ready = () => true, crashSignal = "SIGKILL" }) {
  let started;
  const self = {
    port,
    signal: (name) => started.child.kill(name),
    kill: () => started.stop(crashSignal),
    async restart() {
      started = await startListening(port, ...command, { cwd: folder });
      await until("the server to be ready", ready);
    },
    async stop() {
      await self.kill();
      rmSync(folder, { recursive: true, force: true, maxRetries: 5 });
    },
  };
  await self.restart();
  return self;
}

/** PostgreSQL with its default durability. `kill` is an immediate shutdown, which needs crash recovery. */
export async function startPostgres() {
  const [folder, port] = [scratchFolder(), await freePort()];
  const data = join(folder, "data");
  const init = ["-D", data, "-U", "postgres", "-A", "trust", "-E", "UTF8", "--no-locale", "--no-sync"];
  await run(...unprivileged(program("initdb"), init), { cwd: folder });
  return server({
    port,
    folder,
    command: unprivileged(program("postgres"), ["-D", data, "-p", `${port}`, "-h", "127.0.0.1", "-k", ""]),
    ready: () => run(program("pg_isready"), ["-h", "127.0.0.1", "-p", `${port}`]),
    crashSignal: "SIGQUIT",
  });
}

/** PgBouncer in transaction mode, with few server connections so that clients really share them. */
export async function startPgBouncer(postgres) {
  const [folder, port] = [scratchFolder(), await freePort()];
  const config = join(folder, "pgbouncer.ini");
  writeFileSync(
    config,
    `[databases]\npostgres = host=127.0.0.1 port=${postgres.port} user=postgres\n[pgbouncer]
listen_addr = 127.0.0.1\nlisten_port = ${port}\nunix_socket_dir =\nauth_type = any\npool_mode = transaction
default_pool_size = 6\nserver_round_robin = 1\nserver_login_retry = 1\nmax_client_conn = 300\n`,
  );
  return server({ port, folder, command: unprivileged(program("pgbouncer"), [config]) });
}

/** Runs one command on a Redis or Valkey server, and gives what it printed. */
export const redisCommand = async (port, ...args) =>
  (await run(program("redis-cli"), ["-h", "127.0.0.1", "-p", `${port}`, ...args])).stdout.trim();

const DURABLE = ["--appendonly", "yes", "--appendfsync", "always"];

/** Redis or Valkey. Unless `args` says otherwise, it syncs every write to disk. */
export async function startRedis({ name = "redis-server", args = DURABLE } = {}) {
  const [folder, port] = [scratchFolder(), await freePort()];
  return server({
    port,
    folder,
    command: [program(name), ["--port", `${port}`, "--bind", "127.0.0.1", "--save", "", ...args]],
    ready: async () => (await redisCommand(port, "ping")) === "PONG",
  });
}

/** A Redis Sentinel that watches `redis` under the name "main". */
export async function startSentinel(redis) {
  const [folder, port] = [scratchFolder(), await freePort()];
  const config = join(folder, "sentinel.conf");
  writeFileSync(config, `port ${port}\nbind 127.0.0.1\nsentinel monitor main 127.0.0.1 ${redis.port} 1\n`);
  return server({ port, folder, command: [program("redis-server"), [config, "--sentinel"]] });
}

/** A Redis Cluster of three primaries. */
export async function startCluster() {
  const nodes = [];
  while (nodes.length < 3) {
    const cluster = ["--cluster-enabled", "yes", "--cluster-port", `${await freePort()}`];
    nodes.push(await startRedis({ args: [...DURABLE, ...cluster] }));
  }
  const each = (action) => Promise.all(nodes.map(action));
  const healthy = () =>
    each(({ port }) =>
      until("the cluster", async () => /state:ok/.test(await redisCommand(port, "cluster", "info"))),
    );
  await run(program("redis-cli"), [
    "--cluster",
    "create",
    ...nodes.map(({ port }) => `127.0.0.1:${port}`),
    "--cluster-yes",
  ]);
  await healthy();
  return {
    port: nodes[0].port,
    nodes,
    signal: (name) => each((node) => node.signal(name)),
    kill: () => each((node) => node.kill()),
    restart: () => each((node) => node.restart()).then(healthy),
    stop: () => each((node) => node.stop()),
  };
}

/** A server in front of another. Faults hit the one behind. */
export const inFrontOf = (startBack, startFront) => async () => {
  const back = await startBack();
  const front = await startFront(back);
  return { ...back, port: front.port, stop: () => front.stop().then(back.stop) };
};
