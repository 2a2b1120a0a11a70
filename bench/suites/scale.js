// The time that one callback takes, one at a time, with few and with many finished records in the store.
import { randomUUID } from "node:crypto";
import { createInMemoryCallbackStores } from "../../dist/index.js";
import { BACKENDS } from "../support/backends.js";
import { deliveries } from "../support/deliveries.js";
import { calling, interleave, median, table } from "../support/measure.js";
import { createReceiver, through } from "../support/ours.js";

const open = { Memory: (now) => ({ stores: createInMemoryCallbackStores({ now }), stop() {} }), ...BACKENDS };

/** Runs that finished eleven minutes ago, so that the memory stores may drop them at their cap. */
async function filled(name, records) {
  let offsetMs = -660_000;
  const backend = await open[name](() => Date.now() + offsetMs);
  const claim = () => ({
    id: `occ_${randomUUID()}`,
    owner: "bench",
    leaseMs: 30_000,
    retainMs: 86_400_000,
    redeliveryAttempt: 0,
    strictOnceOnly: false,
  });
  await calling(claim, backend.stores.occurrences.finish, records, 1000)();
  offsetMs = 0;
  return backend;
}

const row = table("µs a callback", "1,000 records", "1,000,000 records");
for (const name of Object.keys(open)) {
  const [few, many] = [await filled(name, 1000), await filled(name, 1_000_000)];
  // Warms the code on stores of its own, so that the small ones stay small.
  const spare = await open[name](Date.now);
  const contender = ({ stores }, count = 200) =>
    calling(deliveries("greatwait", 400), through(createReceiver(stores)), count);
  await contender(spare, 5000)();
  const rates = await interleave({ few: contender(few), many: contender(many) });
  row(name, ...Object.values(rates).map((rate) => (1e6 / median(rate)).toFixed(1)));
  for (const backend of [few, many, spare]) await backend.stop();
}
