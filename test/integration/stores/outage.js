// Two ways for any backend to be away. For SQLite, each is another connection's lock.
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

/** A route to the server until the test ends. `stall()` holds its bytes, and gives the function that resumes. */
export async function stallable(server) {
  if (server.lock) return { path: server.path, stall: server.lock };
  const sockets = new Set();
  let held;

  function forward(from, to) {
    sockets.add(from);
    from.on("data", (chunk) => (held ? held.push({ to, chunk }) : to.write(chunk)));
    from.on("close", () => to.destroy());
    from.on("error", () => {});
  }
  const proxy = createServer({ noDelay: true }, (client) => {
    const upstream = connect({ port: server.port, host: "127.0.0.1", noDelay: true });
    forward(client, upstream);
    forward(upstream, client);
  });
  await once(proxy.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => {
    proxy.close();
    for (const socket of sockets) socket.destroy();
  });

  function stall() {
    held = [];
    return () => {
      for (const { to, chunk } of held) to.write(chunk);
      held = undefined;
    };
  }
  return { port: proxy.address().port, stall };
}
