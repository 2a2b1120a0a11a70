// Neon's HTTP protocol, as far as `neon()` needs it, on loopback in front of a real PostgreSQL.
import { once } from "node:events";
import { createServer } from "node:http";
import { json } from "node:stream/consumers";

// Neon sends every value as the server's own text, and its client parses them.
const AS_TEXT = { getTypeParser: () => (text) => text };

/** Starts the shim on a pg pool. Gives its URL, a count of its requests, and `stop`. */
export async function startNeonShim(pool) {
  const shim = { requests: 0 };
  const server = createServer(async (request, response) => {
    shim.requests++;
    const { query, params } = await json(request);
    response.setHeader("content-type", "application/json");
    try {
      const result = await pool.query({ text: query, values: params, rowMode: "array", types: AS_TEXT });
      const { command, rowCount, rows, fields } = result;
      response.end(JSON.stringify({ command, rowCount, rows, fields }));
    } catch ({ message, code }) {
      response.writeHead(400).end(JSON.stringify({ message, code }));
    }
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  shim.url = `http://127.0.0.1:${server.address().port}/sql`;
  shim.stop = () => server.close().closeAllConnections();
  return shim;
}
