import { once } from "node:events";
import { connect } from "node:net";
import { calling } from "./measure.js";

const CONNECTIONS = 32;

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

/** A contender that posts `count` fresh deliveries to a loopback port over 32 connections. */
export const posting = (port, next, count) =>
  async function round() {
    const idle = await Promise.all(Array.from({ length: CONNECTIONS }, () => open(port)));
    async function send(request) {
      const connection = idle.pop();
      await connection.send(request);
      idle.push(connection);
    }
    const rate = await calling(() => serialize(next()), send, count, CONNECTIONS)();
    for (const { socket } of idle) socket.destroy();
    return rate;
  };
