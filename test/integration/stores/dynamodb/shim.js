// Stands between a client and the emulator, to count requests and to raise what no emulator does.
import { once } from "node:events";
import { createServer } from "node:http";
import { text } from "node:stream/consumers";
import { onTestFinished } from "vitest";

const CONTENT_TYPE = { "content-type": "application/x-amz-json-1.0" };

/** An error as DynamoDB sends it. */
export const refusal = (name, fields) => ({
  status: 400,
  body: JSON.stringify({ __type: `com.amazonaws.dynamodb.v20120810#${name}`, message: name, ...fields }),
});

/**
 * Listens until the test ends, and notes each request's `action` and `input`. Set `intercept(request, forward)`
 * to answer differently; if it gives nothing, the connection is cut.
 */
export async function useShim(emulator) {
  const shim = { requests: [], intercept: (_, forward) => forward() };
  const server = createServer(async (incoming, response) => {
    const body = await text(incoming);
    const { authorization, "x-amz-target": target } = incoming.headers;
    const request = { action: target.split(".")[1], input: JSON.parse(body) };
    shim.requests.push(request);

    const answer = await shim.intercept(request, async () => {
      const headers = { ...CONTENT_TYPE, authorization, "x-amz-target": target };
      const forwarded = await fetch(`http://127.0.0.1:${emulator.port}`, { method: "POST", headers, body });
      return { status: forwarded.status, body: await forwarded.text() };
    });
    if (answer) response.writeHead(answer.status, CONTENT_TYPE).end(answer.body);
    else response.destroy();
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => void server.close().closeAllConnections());
  return Object.assign(shim, { port: server.address().port });
}
