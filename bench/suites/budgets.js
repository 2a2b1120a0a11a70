// What the core costs with memory stores. The other side only verifies, so these are bounds on our overhead.
import { setTimeout as sleep } from "node:timers/promises";
import { deliveries } from "../support/deliveries.js";
import { calling, ratios, table } from "../support/measure.js";
import { createReceiver, expectCode, readData, through } from "../support/ours.js";
import { bareVerify, standardWebhooks } from "../support/peers.js";

const WAITING = 20_000;

function keptBytes() {
  // Twice, since the first collection only queues buffers for freeing.
  gc();
  gc();
  const { heapUsed, arrayBuffers } = process.memoryUsage();
  return heapUsed + arrayBuffers;
}

/** The bytes that the stores keep for each finished callback, all within the replay window. */
async function keptForFinished(bytes, count) {
  const send = through(createReceiver());
  const next = deliveries("greatwait", bytes);
  const before = keptBytes();
  for (let sent = 0; sent < count; sent++) await send(next());
  const kept = keptBytes() - before;
  // Keeps the stores alive through the measurement.
  await send(next());
  return kept / count;
}

/** The bytes that each callback holds beyond its body while it waits for a slot, its request's headers included. */
async function keptForWaiting(bytes) {
  const gate = Promise.withResolvers();
  const receive = createReceiver(undefined, {
    concurrency: 1,
    maxWaitMs: 600_000,
    handler: () => gate.promise,
  });
  const next = deliveries("greatwait", bytes);
  const before = keptBytes();
  const answers = Array.from({ length: WAITING }, () => receive(next()));
  // With Node's HMAC, they are all verified and waiting by the next turn.
  await sleep(100);
  const kept = keptBytes() - before;
  gate.resolve();
  for (const { body } of await Promise.all(answers)) expectCode(body);
  return kept / WAITING - next().rawBody.length;
}

const race = ratios();
for (const { bytes, against, scheme, verify, goal } of [
  {
    bytes: 400,
    against: "standardwebhooks alone",
    scheme: "standardwebhooks",
    verify: standardWebhooks,
    goal: 0.85,
  },
  { bytes: 64_000, against: "bare HMAC and parse", scheme: "greatwait", verify: bareVerify, goal: 0.9 },
]) {
  await race(
    { work: `Memory stores, ${bytes / 1000} KB`, against, inFlight: 1, goal },
    {
      ours: calling(deliveries("greatwait", bytes), through(createReceiver())),
      theirs: calling(deliveries(scheme, bytes), (delivery) => readData(verify(delivery).envelope.data)),
    },
  );
}

console.log();
const row = table("Callbacks", "Body", "Bytes kept for each", "Goal");
// A Map doubles its table at each power of two, so just past one is the worst case.
for (const { bytes, count } of [
  { bytes: 400, count: 100_000 },
  { bytes: 400, count: 132_000 },
  { bytes: 64_000, count: 5000 },
]) {
  const kept = await keptForFinished(bytes, count);
  row(`${count.toLocaleString("en")} finished`, `${bytes / 1000} KB`, Math.round(kept), 500);
}
for (const bytes of [400, 16_000]) {
  const kept = await keptForWaiting(bytes);
  row(
    `${WAITING.toLocaleString("en")} waiting`,
    `${bytes / 1000} KB`,
    `its body + ${Math.round(kept)}`,
    "a constant",
  );
}
