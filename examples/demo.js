// Plays Greatwait against the quick-start receiver, on loopback, and prints what each delivery got.
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import http from "node:http";
import { json } from "node:stream/consumers";
import { signCallback } from "greatwait-receiver/testing";

const HOST = "127.0.0.1";
const key = { id: "key_demo", secret: randomUUID() };
const urlOf = (server) => `http://${HOST}:${server.address().port}/`;

Object.assign(process.env, {
  GREATWAIT_ENDPOINT_KEY_ID: key.id,
  GREATWAIT_ENDPOINT_SECRET: key.secret,
  HOST,
  PORT: "0",
});
const app = await import("./quick-start.js");
if (!app.server.listening) await once(app.server, "listening");

let reported;
const completions = http.createServer(async (request, response) => {
  reported = (await json(request)).status;
  response.end();
});
await once(completions.listen(0, HOST), "listening");

const sign = (fields) => signCallback({ key, occurrenceId: "occ_demo00001", ...fields });
const first = await sign();
const deliveries = {
  "signed callback": first,
  replay: first,
  "automatic retry": await sign({ attempt: 2 }),
  redelivery: await sign({ attempt: 3, trigger: { kind: "redelivery", sourceAttemptId: "att_demo00001" } }),
  forgery: await sign({ occurrenceId: "occ_demo00002", key: { ...key, secret: "a guess" } }),
  "deferred job": await sign({
    occurrenceId: "occ_demo00003",
    data: { slow: true },
    completion: { token: randomUUID(), url: urlOf(completions), deadline: new Date(Date.now() + 60_000) },
  }),
};

const printRow = (name, status, answer, ran) =>
  console.log(name.padEnd(18) + String(status).padEnd(8) + answer.padEnd(34) + ran);

printRow("Delivery", "Status", "Answer", "Handler ran");
for (const [name, { rawBody, headers }] of Object.entries(deliveries)) {
  const runsBefore = app.runs;
  const response = await fetch(urlOf(app.server), { method: "POST", headers, body: rawBody });
  const { code } = await response.json();
  await app.receive.drain();
  printRow(
    name,
    response.status,
    code ?? `pending, then reported ${reported}`,
    app.runs > runsBefore ? "yes" : "no",
  );
}

for (const server of [app.server, completions]) server.close().closeAllConnections();
