// Upstash's REST protocol in front of a real Redis, as far as its client uses it for scripts.
import { once } from "node:events";
import { createServer } from "node:http";
import { json } from "node:stream/consumers";

const host = "127.0.0.1";

function inBase64(value) {
  if (Array.isArray(value)) return value.map(inBase64);
  return typeof value === "string" ? Buffer.from(value).toString("base64") : value;
}

/** Starts the shim. `requests()` counts what it was sent, and `loseNextReply()` cuts one connection. */
export async function startUpstashShim({ port }) {
  const { Redis } = await import("ioredis");
  const redis = new Redis({ host, port, maxRetriesPerRequest: 0, retryStrategy: () => 50 });
  redis.on("error", () => {});
  let requests = 0;
  let losesReply = false;

  const server = createServer(async (request, response) => {
    requests++;
    const encode = request.headers["upstash-encoding"] === "base64" ? inBase64 : (value) => value;
    const run = ([command, ...args]) =>
      redis.call(command, args).then(
        (result) => ({ result: encode(result) }),
        (error) => ({ error: error.message }),
      );
    const body = await json(request).catch(() => undefined);
    if (!body) return;
    const reply = request.url === "/pipeline" ? await Promise.all(body.map(run)) : await run(body);
    if (losesReply) {
      losesReply = false;
      request.socket.destroy();
      return;
    }
    response.writeHead(reply.error ? 400 : 200, { "content-type": "application/json" });
    response.end(JSON.stringify(reply));
  });
  await once(server.listen(0, host), "listening");

  return {
    port: server.address().port,
    requests: () => requests,
    loseNextReply() {
      losesReply = true;
    },
    async stop() {
      redis.disconnect();
      server.close();
      server.closeAllConnections();
    },
  };
}
