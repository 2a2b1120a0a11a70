// Passes requests to moto one at a time. moto serves each on a thread and takes no lock, so by itself it
// does not make a conditional write atomic, as DynamoDB does. Arguments: this port, then moto's.
import { once } from "node:events";
import { createServer, request } from "node:http";
import { buffer } from "node:stream/consumers";

const [port, motoPort] = process.argv.slice(2).map(Number);
const host = "127.0.0.1";
let queue = Promise.resolve();

async function forward({ method, url: path, headers }, body, response) {
  const sent = request({ host, port: motoPort, method, path, headers, agent: false }).end(body);
  const [answer] = await once(sent, "response");
  const answerBody = await buffer(answer);
  response.writeHead(answer.statusCode, { "content-type": answer.headers["content-type"] }).end(answerBody);
}

createServer(async (incoming, response) => {
  const body = await buffer(incoming).catch(() => undefined);
  if (body) queue = queue.then(() => forward(incoming, body, response)).catch(() => response.destroy());
}).listen(port, host);
