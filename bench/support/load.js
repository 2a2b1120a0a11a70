import { once } from "node:events";
import { connect } from "node:net";
import { calling } from "./measure.js";

/** A keep-alive connection, as a function that sends a request and resolves on a 200. Far lighter than fetch. */
async function open(port) {
  const socket = connect({ port, host: "127.0.0.1", noDelay: true });
  await once(socket, "connect");
  let [waiting, text] = [undefined, ""];
  socket.on("data", (chunk) => {
    text += chunk.toString("latin1");
    const body = text.indexOf("\r\n\r\n") + 4;
    const length = /content-length: (\d+)/i.exec(text)?.[1];
    if (body < 4 || (length ? text.length < body + Number(length) : !text.endsWith("0\r\n\r\n"))) return;
    if (text.startsWith("HTTP/1.1 200") && !text.includes("duplicate")) waiting.resolve();
    else waiting.reject(new Error(`Unexpected answer: ${text}`));
    text = "";
  });
  socket.on("close", () => waiting?.reject(new Error("The server hung up.")));
  const send = (request) => {
    waiting = Promise.withResolvers();
    socket.write(request);
    return waiting.promise;
  };
  return { socket, send };
}

function serialize({ rawBody, headers }) {
  const lines = Object.entries(headers).map(([name, value]) => `${name}: ${value}\r\n`);
  return Buffer.concat([Buffer.from(`POST /callbacks HTTP/1.1\r\n${lines.join("")}\r\n`), rawBody]);
}

/** A contender that posts fresh deliveries to a loopback port, with a connection for each one in flight. */
export function posting(port, next, inFlight) {
  let idle;
  async function send(request) {
    const connection = idle.pop();
    await connection.send(request);
    idle.push(connection);
  }
  const timed = calling(() => serialize(next()), send, inFlight);
  return async function round(roundMs) {
    idle = await Promise.all(Array.from({ length: inFlight }, () => open(port)));
    const rate = await timed(roundMs);
    for (const { socket } of idle) socket.destroy();
    return rate;
  };
}
