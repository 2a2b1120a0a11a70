import { once } from "node:events";
import { createServer } from "node:http";
import { Readable } from "node:stream";
import { afterAll } from "vitest";
import { main } from "../../src/cli/main.js";
import { createNodeCallbackMiddleware } from "../../src/index.js";
import { key, setUp } from "./receiver.js";

/** The environment that gives the command the tests' key. */
export const keyEnv = { GREATWAIT_ENDPOINT_KEY_ID: key.id, GREATWAIT_ENDPOINT_SECRET: key.secret };

/** Runs the command in this process. Gives its exit status and its lines; `json` is the first, parsed. */
export async function cli(args, { env = keyEnv, stdin = [] } = {}) {
  const [out, err] = [[], []];
  const exit = await main(args, {
    env,
    stdin: () => Readable.from(stdin),
    out: (line) => out.push(line),
    err: (line) => err.push(line),
  });
  return { exit, out, err, json: args.includes("--json") ? JSON.parse(out[0]) : undefined };
}

// Closed with the file, not with each test, so that tests can run concurrently.
const servers = [];
afterAll(() => {
  for (const server of servers) server.close().closeAllConnections();
});

/** Serves a `node:http` listener on loopback. Gives its URL. The listener's `this` is the server. */
export async function serve(listener) {
  const server = createServer(listener).listen(0, "127.0.0.1");
  servers.push(server);
  await once(server, "listening");
  return `http://127.0.0.1:${server.address().port}`;
}

/** Serves our own receiver. Gives what `setUp` does, and `url`. */
export async function serveReceiver(options) {
  const receiver = setUp(options);
  return { ...receiver, url: await serve(createNodeCallbackMiddleware(receiver.receive)) };
}

/** The URL of a loopback server that has just closed. */
export async function closedUrl() {
  const url = await serve(() => {});
  await once(servers.pop().close(), "close");
  return url;
}
