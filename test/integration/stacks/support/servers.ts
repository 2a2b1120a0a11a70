import { join } from "node:path";
import { build } from "esbuild";
import { afterAll, beforeAll } from "vitest";
import { freePort, startListening } from "../../support/processes.js";
import { program } from "../../support/programs.js";
import { keyVariables } from "./greatwait.js";
import { environment, NODE } from "./project.js";

/** Starts a command that listens on the port in `portVariable`, with the keys in its environment. */
export async function serve(cwd, [command, ...args], variables = {}, portVariable = "PORT") {
  const port = await freePort();
  const env = environment({
    ...keyVariables(),
    HOST: "127.0.0.1",
    ...variables,
    [portVariable]: String(port),
  });
  const started = await startListening(port, command, args, { cwd, env });
  return { ...started, port, origin: `http://127.0.0.1:${port}` };
}

/** Keeps a server running for the tests of the enclosing block. The result is filled in once it listens. */
export function during(startServer) {
  const server = {};
  beforeAll(async () => void Object.assign(server, await startServer()));
  afterAll(() => server.stop?.());
  return server;
}

/** Starts an empty Redis. `variables` points an example at it. */
export async function serveRedis(dir) {
  const port = await freePort();
  const args = ["--bind", "127.0.0.1", "--port", String(port), "--save", "", "--dir", dir];
  const started = await startListening(port, program("redis-server"), args);
  return { ...started, variables: { REDIS_URL: `redis://127.0.0.1:${port}` } };
}

/** The two kinds of Worker. Node compatibility is on by default from 2026-08-04. */
export const WORKERS = [
  { name: "without Node compatibility", date: "2025-06-01", hasNode: false },
  { name: "with Node compatibility", date: "2026-09-01", hasNode: true },
];

/** What a Worker's bundler does for a CommonJS driver that requires Node's modules. */
export const WITH_NODE_MODULES = {
  platform: "node",
  external: ["cloudflare:*", "pg-native"],
  banner: { js: 'import { createRequire } from "node:module"; const require = createRequire("/");' },
};

/** Bundles a Worker, by default failing on any Node import, and starts it in workerd with an empty D1 database. */
export async function serveWorker(project, entry, date, variables, bundling = {}) {
  const outfile = join(project, "bundles", entry);
  await build({
    entryPoints: [join(project, entry)],
    outfile,
    bundle: true,
    format: "esm",
    conditions: ["workerd", "worker"],
    external: ["cloudflare:workers"],
    ...bundling,
  });
  const server = await serve(project, [NODE, "workerd-host.js", outfile, date], variables);
  // SIGKILL would leave the host's workerd behind.
  return { ...server, stop: () => server.stop("SIGTERM") };
}
