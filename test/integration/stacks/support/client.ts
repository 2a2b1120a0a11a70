import { once } from "node:events";
import { request } from "node:http";
import { connect } from "node:net";
import { text } from "node:stream/consumers";
import { chunk } from "../../../support/loopback.js";
import { until } from "../../support/processes.js";

/**
 * Sends a delivery on a connection of its own, and gives the whole answer. With `chunks` it goes in those
 * pieces, with no `Content-Length`. Like many clients, this one reads only after it has sent everything,
 * so a server that hangs up on an unread body fails it.
 */
export async function send(url, { rawBody, headers }, { chunks, method = "POST", signal } = {}) {
  const framing = chunks ? { "transfer-encoding": "chunked" } : { "content-length": rawBody.length };
  const outgoing = request(url, {
    method,
    signal,
    agent: false,
    headers: { ...headers, ...framing, connection: "keep-alive" },
  });
  const answered = once(outgoing, "response");
  const sent = (async () => {
    const [socket] = await once(outgoing, "socket");
    socket.pause();
    for (const chunk of chunks ?? [rawBody]) await new Promise((written) => outgoing.write(chunk, written));
    await new Promise((written) => outgoing.end(written));
    socket.resume();
  })();
  try {
    const [[response]] = await Promise.all([answered, sent]);
    return { status: response.statusCode, headers: response.headers, body: await text(response) };
  } finally {
    outgoing.destroy();
  }
}

/** Posts to /callbacks until the server closes the connection or `most` bytes are sent. Gives how many were. */
export async function sendUntilClosed(port, headers, most) {
  const socket = connect({ port, host: "127.0.0.1", allowHalfOpen: true })
    .on("error", () => {})
    .resume();
  const lines = Object.entries(headers).map(([name, value]) => `${name}: ${value}\r\n`);
  socket.write(`POST /callbacks HTTP/1.1\r\nhost: 127.0.0.1:${port}\r\n${lines.join("")}\r\n`);
  const bytes = Buffer.alloc(65_536, " ");
  const piece = headers["transfer-encoding"] ? chunk(bytes) : bytes;
  let sent = 0;
  while (sent < most && !(await new Promise((written) => socket.write(piece, written)))) sent += bytes.length;
  socket.destroy();
  return sent;
}

/** Delivers until the answer is not 503. A report does not wait long for a store, so it can outrun the claim. */
export const onceSettled = (deliver) =>
  until("the claim to settle", async () => {
    const response = await deliver();
    return response.status !== 503 && response;
  });

/** Cuts bytes into pieces of one size. */
export const cut = (bytes, size) =>
  Array.from({ length: Math.ceil(bytes.length / size) }, (_, at) =>
    bytes.subarray(at * size, (at + 1) * size),
  );

/** The receiver's answer for an outcome, to match against. */
export const answer = (status, code) => ({ status, body: JSON.stringify({ code }) });

export const HANDLED = answer(200, "handled");
export const DUPLICATE_RUN = answer(200, "duplicate_run");
export const IN_PROGRESS = answer(503, "in_progress");
export const PENDING = {
  status: 202,
  headers: { "content-type": "application/json" },
  body: '{"greatwait":{"status":"pending"}}',
};
