// Plays Greatwait against the quick-start receiver, on loopback, and prints what each delivery got.
import { once } from "node:events";
import { createTestSender } from "greatwait-receiver/testing";

const HOST = "127.0.0.1";
const sender = createTestSender();
const forger = createTestSender({ key: { id: sender.key.id, secret: "a guess" }, maxAttempts: 1 });

Object.assign(process.env, {
  GREATWAIT_ENDPOINT_KEY_ID: sender.key.id,
  GREATWAIT_ENDPOINT_SECRET: sender.key.secret,
  HOST,
  PORT: "0",
});
const app = await import("./quick-start.js");
if (!app.server.listening) await once(app.server, "listening");
const url = `http://${HOST}:${app.server.address().port}/`;

const printRow = (name, status, answer, ran) =>
  console.log(name.padEnd(18) + String(status).padEnd(8) + answer.padEnd(34) + ran);

let runsShown = 0;

/** Prints an answer, and whether the handler has run since the row before. */
function show(name, { status, body, outcome }) {
  const answer = JSON.parse(body).code ?? `pending, then reported ${outcome}`;
  printRow(name, status, answer, app.runs > runsShown ? "yes" : "no");
  runsShown = app.runs;
}

const lastAttempt = ({ attempts }) => attempts.at(-1);

printRow("Delivery", "Status", "Answer", "Handler ran");
const occurrence = await sender.deliver(url);
show("signed callback", lastAttempt(occurrence));
show("replay", await occurrence.replay());
// To a receiver, a retry is the same occurrence under a new delivery id.
show("automatic retry", await occurrence.copy());
show("redelivery", lastAttempt(await occurrence.redeliver()));
show("forgery", lastAttempt(await forger.deliver(url)));
const deferred = await sender.deliver(url, { data: { slow: true } });
show("deferred job", lastAttempt(await deferred.settled()));

await app.receive.drain();
app.server.close();
