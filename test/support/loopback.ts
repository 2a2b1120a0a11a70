import { once } from "node:events";
import { connect } from "node:net";
import { onTestFinished } from "vitest";
import { summary } from "./receiver.js";

/** Starts a server on a free loopback port, for this test only. Gives the port. */
export async function listen(server) {
  const sockets = new Set();
  server.on("connection", (socket) => sockets.add(socket));
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => {
    for (const socket of sockets) socket.destroy();
    server.close();
  });
  return server.address().port;
}

/** Opens a raw HTTP/1.1 request and sends its head. A header whose value is a list is sent once for each. */
export function openRequest(port, headers, method = "POST") {
  const socket = connect({ port, host: "127.0.0.1", noDelay: true });
  const lines = Object.entries(headers).flatMap(([name, values]) =>
    [values].flat().map((value) => `${name}: ${value}\r\n`),
  );
  socket.write(`${method} / HTTP/1.1\r\nhost: localhost\r\n${lines.join("")}\r\n`);

  const errors = [];
  socket.on("error", (error) => errors.push(error));
  const closed = new Promise((resolve) => socket.on("close", resolve));
  const answer = new Promise((resolve) => {
    let text = "";
    socket.on("data", (chunk) => {
      text += chunk;
      const [, status, body] = /^HTTP\/1\.1 (\d+).*?\r\n\r\n(\{.*\})$/s.exec(text) ?? [];
      if (body) resolve(summary({ status, body }));
    });
    closed.then(() => resolve(`closed after ${JSON.stringify(text)}`));
  });
  return { socket, answer, closed, errors };
}

/** Bytes framed as one chunk of a chunked body. No bytes make the last chunk. */
export const chunk = (bytes = new Uint8Array()) =>
  Buffer.concat([Buffer.from(`${bytes.length.toString(16)}\r\n`), bytes, Buffer.from("\r\n")]);

/** Sends a whole delivery over a raw socket. With `chunks` it is chunked; else it has a `Content-Length`. */
export function post(port, { rawBody, headers }, chunks) {
  const framing = chunks ? { "transfer-encoding": "chunked" } : { "content-length": rawBody.length };
  const request = openRequest(port, { ...headers, ...framing });
  request.socket.write(chunks ? Buffer.concat([...chunks.map((bytes) => chunk(bytes)), chunk()]) : rawBody);
  return request;
}
