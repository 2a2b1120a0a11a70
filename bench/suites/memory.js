// What the memory stores keep, over ten million callbacks on a virtual clock.
import { createInMemoryCallbackStores } from "../../dist/index.js";
import { deliveries } from "../support/deliveries.js";
import { table } from "../support/measure.js";
import { createReceiver, through } from "../support/ours.js";

function keptBytes() {
  // Twice, since the first collection only queues buffers for freeing.
  gc();
  gc();
  const { heapUsed, arrayBuffers } = process.memoryUsage();
  return heapUsed + arrayBuffers;
}

/** Sends callbacks `stepMs` apart, and reports at each of the `marks`. */
async function soak(bytes, stepMs, marks, report) {
  let time = Date.UTC(2027, 0, 1);
  const now = () => time;
  const send = through(createReceiver(createInMemoryCallbackStores({ now }), { now }));
  const next = deliveries("greatwait", bytes, { now });
  const before = keptBytes();
  let sent = 0;
  for (const mark of marks) {
    const [from, start] = [sent, performance.now()];
    for (; sent < mark; sent++, time += stepMs) await send(next());
    const micros = ((performance.now() - start) * 1000) / (sent - from);
    report(mark, keptBytes() - before, micros);
  }
  // Keeps the stores alive through the last measurement.
  await send(next());
}

const perCallback = table("Callbacks, all in the replay window", "Body", "Bytes kept for each");
for (const [size, bytes, marks] of [
  ["0.4 KB", 400, [100_000, 530_000, 990_000]],
  ["64 KB", 64_000, [20_000]],
]) {
  await soak(bytes, 0, marks, (count, kept) =>
    perCallback(count.toLocaleString("en"), size, Math.round(kept / count)),
  );
}

console.log();
const flat = table("Callbacks, 1,000 a second", "MB kept", "µs each, with signing");
await soak(400, 1, [1e6, 2e6, 4e6, 7e6, 1e7], (count, kept, micros) =>
  flat(count.toLocaleString("en"), Math.round(kept / 1e6), micros.toFixed(1)),
);
