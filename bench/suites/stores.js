// The whole job in process, with 0.4 KB bodies: verify, claim, work and record. Both sides share one client.
import { STORES, startPlainRedis, using, withStores } from "../support/backends.js";
import { deliveries } from "../support/deliveries.js";
import { calling, isWanted, ratios } from "../support/measure.js";
import { ONCE } from "../support/once.js";
import { createReceiver, through } from "../support/ours.js";
import { bareVerify } from "../support/peers.js";
import { startSlowProxy } from "../support/proxy.js";

const POWERTOOLS = "bare HMAC, Powertools";
const BY_HAND = "bare HMAC, four statements";

/** `goals` is by the number in flight. */
const COMPARISONS = [
  { store: "Redis", against: POWERTOOLS, goals: { 1: 0.95, 64: 1.5 } },
  { store: "PostgreSQL", against: BY_HAND, goals: { 1: 1.25, 64: 6 } },
  { store: "MySQL", against: BY_HAND, goals: { 1: 1, 64: 2 } },
  { store: "MongoDB", against: BY_HAND, goals: { 1: 1, 64: 2 } },
  { store: "SQLite", against: BY_HAND, goals: { 1: 1, 64: 2 } },
];

const race = ratios();

async function raceNewCallbacks({ store, against, goals }, opened) {
  const ours = through(createReceiver(opened.stores));
  const once = await ONCE[store](opened);
  const theirs = (delivery) => once(bareVerify(delivery));
  for (const inFlight of [1, 64]) {
    const contender = (run) => calling(deliveries("greatwait", 400), run, inFlight);
    const row = { work: store, against, inFlight, goal: goals[inFlight] };
    await race(row, { ours: contender(ours), theirs: contender(theirs) });
  }
}

/** Each is a retry of a finished occurrence, under a new delivery id. */
async function raceDuplicates(opened) {
  const next = deliveries("greatwait", 400, { retriesOf: "occ_finished0001" });
  const receive = createReceiver(opened.stores);
  let theirRuns = 0;
  const once = ONCE.Redis(opened, () => void theirRuns++);
  const theirs = (delivery) => once(bareVerify(delivery));
  await through(receive)(next());
  await theirs(next());

  const row = { work: "A duplicate, Redis 2 ms away", against: POWERTOOLS, inFlight: 1, goal: 1.8 };
  await race(row, { ours: calling(next, through(receive, "duplicate_run")), theirs: calling(next, theirs) });
  if (theirRuns !== 1) throw new Error("Powertools ran a duplicate.");
}

for (const comparison of COMPARISONS.filter(({ store }) => isWanted(store))) {
  const { start, driver } = STORES[comparison.store];
  await using(start(), (server) =>
    withStores(server, driver, (opened) => raceNewCallbacks(comparison, opened)),
  );
}
if (isWanted("Redis")) {
  await using(startPlainRedis(), ({ port }) =>
    using(startSlowProxy(port, 2), (proxy) => withStores(proxy, STORES.Redis.driver, raceDuplicates)),
  );
}
