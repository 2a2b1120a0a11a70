// Ways for any backend to be away. For SQLite, each is another connection's lock.
import { once } from "node:events";
import { connect, createServer } from "node:net";
import { onTestFinished } from "vitest";

/** Crashes the server. Gives the function that brings it back, which may be called twice. */
export async function crash(server) {
  const unlock = server.lock?.();
  if (!unlock) await server.kill();
  let recovery;
  return () => {
    recovery ??= Promise.resolve((unlock ?? server.restart)());
    return recovery;
  };
}

/**
 * A route to the server until the test ends. `stall()` holds its bytes, and `cut()` drops its connections.
 * Each gives the function that ends it.
 */
export async function routeTo(server) {
  if (server.lock) return { path: server.path, stall: server.lock, cut: server.lock };
  const sockets = new Set();
  let state = "open";
  const held = [];

  function forward(from, to) {
    sockets.add(from);
    from.on("data", (chunk) => (state === "stalled" ? held.push({ to, chunk }) : to.write(chunk)));
    from.on("close", () => to.destroy());
    from.on("error", () => {});
  }
  const proxy = createServer({ noDelay: true }, (client) => {
    if (state === "cut") return client.destroy();
    const upstream = connect({ port: server.port, host: "127.0.0.1", noDelay: true });
    forward(client, upstream);
    forward(upstream, client);
  });
  await once(proxy.listen(0, "127.0.0.1"), "listening");

  function reopen() {
    state = "open";
    for (const { to, chunk } of held.splice(0)) to.write(chunk);
  }
  function stall() {
    state = "stalled";
    return reopen;
  }
  function cut() {
    state = "cut";
    for (const socket of sockets) socket.destroy();
    return reopen;
  }
  onTestFinished(() => {
    proxy.close();
    cut();
  });
  return { port: proxy.address().port, stall, cut };
}
