// Delivers occurrences to four workers, as Greatwait would, while workers are killed and frozen and the
// server crashes. `CHAOS=full npm run test:integration -- stores/chaos` runs the long form.
import { setTimeout as sleep } from "node:timers/promises";
import { until } from "../support/processes.js";
import { BACKENDS, specFor } from "./backends.js";
import { createFleet, inParallel } from "./fleet.js";

const LEASE_MS = 1000;
const IN_FLIGHT = 64;

/** Gives counts of what was delivered, done and broken. It gives up after `limitMs`. */
export async function chaos({ backend, occurrences, faults, limitMs }) {
  const { start, drivers, sql } = BACKENDS[backend];
  const server = await start();
  const fleet = await createFleet(specFor(server, drivers[0]), {
    transactional: sql,
    leaseMs: LEASE_MS,
    storeTimeoutMs: 1000,
  });
  const deadline = Date.now() + limitMs;
  const counts = { kill: 0, freeze: 0, crash: 0, deliveries: 0, acknowledged: 0, ranAfterFinish: 0 };

  try {
    const workers = await Promise.all([1, 2, 3, 4].map(() => fleet.startWorker()));
    const pick = () => Math.floor(Math.random() * workers.length);
    const FAULTS = {
      async kill(at = pick()) {
        await workers[at].stop();
        workers[at] = await fleet.startWorker();
      },
      async freeze({ child } = workers[pick()]) {
        child.kill("SIGSTOP");
        await sleep(LEASE_MS * 1.5);
        child.kill("SIGCONT");
      },
      crash: () => server.kill().then(server.restart),
    };

    // Faults are paced by progress, so that a run of any speed meets all of them under load.
    const order = ["kill", "freeze", "kill", "freeze", "crash"];
    const stride = Math.floor(occurrences / (faults + 1));
    let breaking = Promise.resolve();
    async function breakSomething(index) {
      if (index % stride || index === 0 || index / stride > faults) return;
      const name = order[(index / stride - 1) % order.length];
      await breaking;
      counts[name]++;
      breaking = FAULTS[name]();
    }

    const deliver = (id) => {
      counts.deliveries++;
      return workers[pick()].deliver(id, LEASE_MS * 3);
    };
    let gate = Promise.resolve();
    await inParallel(occurrences, IN_FLIGHT, async (index) => {
      gate = gate.then(() => breakSomething(index));
      await gate;
      const id = `occ_${index}`;
      // One in ten is also sent twice at once.
      const attempt = async () =>
        (await Promise.all(index % 10 ? [deliver(id)] : [deliver(id), deliver(id)])).join();
      await until(id, async () => /handled|duplicate/.test(await attempt()), deadline - Date.now());
      counts.acknowledged++;
      if (sql && index % 10 === 1 && (await deliver(id)) === "handled") counts.ranAfterFinish++;
    });
    await breaking;

    // Lets workers that were frozen mid-run do their worst.
    await sleep(LEASE_MS);
    const effects = await until("the effects", fleet.effects);
    const done = new Set(effects).size;
    return { ...counts, lost: occurrences - done, doubled: effects.length - done };
  } finally {
    await fleet.stop();
    await server.stop();
  }
}
