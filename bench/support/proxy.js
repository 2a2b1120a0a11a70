import { once } from "node:events";
import { connect, createServer } from "node:net";

/** A loopback proxy that adds `delayMs` to each round trip with the server on `port`. */
export async function startSlowProxy(port, delayMs) {
  const proxy = createServer({ noDelay: true }, (client) => {
    const server = connect({ port, host: "127.0.0.1", noDelay: true });
    client.on("data", (chunk) => setTimeout(() => server.write(chunk), delayMs));
    client.on("close", () => server.destroy()).on("error", () => {});
    server.on("error", () => client.destroy()).pipe(client);
  }).listen(0, "127.0.0.1");
  await once(proxy, "listening");
  return { port: proxy.address().port, stop: () => proxy.close() };
}
