// The whole job over loopback HTTP, with both sides in Express. Each has a process, and this one sends the load.
import { join } from "node:path";
import { freePort, startListening } from "../../test/integration/support/processes.js";
import { STORES, specFor, using } from "../support/backends.js";
import { deliveries } from "../support/deliveries.js";
import { posting } from "../support/load.js";
import { interleave, isWanted, ratios } from "../support/measure.js";

const COMPARISONS = [
  {
    store: "Redis",
    against: "standardwebhooks, Powertools",
    loads: [
      { bytes: 400, inFlight: 1, goal: 1 },
      { bytes: 400, inFlight: 64, goal: 1.4 },
      { bytes: 16_000, inFlight: 64, goal: 1.5 },
    ],
  },
  {
    store: "PostgreSQL",
    against: "standardwebhooks, four statements",
    loads: [
      { bytes: 400, inFlight: 1, goal: 1.25 },
      { bytes: 400, inFlight: 64, goal: 4 },
      { bytes: 16_000, inFlight: 64 },
    ],
  },
];

const race = ratios();

async function startSide(side, store, database) {
  const port = await freePort();
  const argument = JSON.stringify({ side, store, port, spec: specFor(database, STORES[store].driver) });
  const script = join(import.meta.dirname, "../servers/express.js");
  const env = { ...process.env, NODE_ENV: "production" };
  return { ...(await startListening(port, process.execPath, [script, argument], { env })), port };
}

async function raceLoads({ store, against, loads }, ours, theirs) {
  const contendersFor = ({ bytes, inFlight }) => ({
    ours: posting(ours.port, deliveries("greatwait", bytes), inFlight),
    theirs: posting(theirs.port, deliveries("standardwebhooks", bytes), inFlight),
  });
  // Only a warm-up: a new server needs thousands of requests before its code is optimized.
  await interleave(contendersFor({ bytes: 400, inFlight: 64 }), { rounds: 3 });
  for (const { bytes, inFlight, goal } of loads) {
    await race(
      { work: `${store} in Express, ${bytes / 1000} KB`, against, inFlight, goal },
      contendersFor({ bytes, inFlight }),
    );
  }
}

for (const comparison of COMPARISONS.filter(({ store }) => isWanted(store))) {
  const { store } = comparison;
  await using(STORES[store].start(), (database) =>
    using(startSide("ours", store, database), (ours) =>
      using(startSide("theirs", store, database), (theirs) => raceLoads(comparison, ours, theirs)),
    ),
  );
}
