// A callback, `inspect` and `running`, one at a time, with few and with many finished records in the store.
import { randomUUID } from "node:crypto";
import { createInMemoryCallbackStores } from "../../dist/index.js";
import { STORES, using, withStores } from "../support/backends.js";
import { textDeliveries } from "../support/deliveries.js";
import { calling, isWanted, microsOf, rateOf, table } from "../support/measure.js";
import { createReceiver, through } from "../support/ours.js";

const SIZES = [1000, Number(process.env.RECORDS ?? 1_000_000)];
const HELD = 10;

const claimOn = (id) => ({
  id,
  owner: "bench",
  leaseMs: 86_400_000,
  retainMs: 86_400_000,
  redeliveryAttempt: 0,
  strictOnceOnly: false,
});

const row = table("µs a call", "Records at the start", "`inspect`", "`running`", "A callback");

async function measure(name, stores) {
  const ids = [];
  function newClaim() {
    ids.push(`occ_${randomUUID()}`);
    return claimOn(ids.at(-1));
  }
  const anyId = () => ids[Math.floor(Math.random() * ids.length)];
  async function inspect(id) {
    if ((await stores.inspect(id)).state !== "finished") throw new Error(`${id} is not finished.`);
  }
  async function running() {
    if ((await stores.running()).length !== HELD) throw new Error("The held runs were not listed.");
  }
  for (let held = 0; held < HELD; held++) await stores.occurrences.claim(claimOn(`occ_held${held}`));

  for (const size of SIZES) {
    await rateOf(newClaim, stores.occurrences.finish, size - ids.length, 1000);
    // The reads go first, since callbacks add records.
    const reads = await microsOf([calling(anyId, inspect), calling(anyId, running)]);
    const callback = await microsOf([calling(textDeliveries(1100), through(createReceiver(stores)))]);
    row(name, size.toLocaleString("en"), ...reads, ...callback);
  }
}

if (isWanted("Memory")) await measure("Memory", createInMemoryCallbackStores({ maxRecords: 2_000_000 }));
for (const [name, { start, driver }] of Object.entries(STORES).filter(([name]) => isWanted(name))) {
  await using(start(), (server) => withStores(server, driver, ({ stores }) => measure(name, stores)));
}
