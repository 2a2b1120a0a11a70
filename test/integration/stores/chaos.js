// Delivers occurrences to four workers, as Greatwait would, while workers are killed and frozen and the
// server crashes. `CHAOS=full npm run test:integration -- stores/chaos` runs the long form.
import { setTimeout as sleep } from "node:timers/promises";
import { until } from "../support/processes.js";
import { redisCommand, startPostgres, startRedis } from "../support/servers.js";
import { specFor } from "./backends.js";
import { createFleet, inParallel } from "./fleet.js";

const LEASE_MS = 2000;
const IN_FLIGHT = 64;
const FAULT_ORDER = ["kill", "freeze", "kill", "freeze", "crash"];
// The longest that a client or a finish pauses before it tries the server again.
const RECONNECT_MS = 5000;

/** A Redis whose memory is kept full by another application's cache, as on a hosted service. */
async function startEvictingRedis(occurrences) {
  const limit = 6_000_000 + occurrences * 1000;
  const memory = ["--maxmemory", `${limit}`, "--maxmemory-policy", "volatile-lru"];
  const server = await startRedis({ args: ["--appendonly", "yes", "--appendfsync", "always", ...memory] });
  const { Redis } = await import("ioredis");
  const cache = new Redis({ host: "127.0.0.1", port: server.port }).on("error", () => {});
  const page = "x".repeat(50_000);
  const cachePage = () => cache.set(`cache:${crypto.randomUUID()}`, page, "EX", 365 * 86_400).catch(() => {});
  await inParallel(limit / page.length, 8, cachePage);
  const caching = setInterval(() => cache.status === "ready" && cachePage(), 50);

  let evictedEarlier = 0;
  async function evicted() {
    const stats = await redisCommand(server.port, "info", "stats");
    return evictedEarlier + Number(/evicted_keys:(\d+)/.exec(stats)[1]);
  }
  return {
    ...server,
    evicted,
    async kill() {
      evictedEarlier = await evicted();
      await server.kill();
    },
    stop() {
      clearInterval(caching);
      cache.disconnect();
      return server.stop();
    },
  };
}

const SETUPS = {
  // Each worker has one pool, for the stores and for handlers that keep it busy.
  PostgreSQL: { start: startPostgres, driver: "pg", transactional: true, holdMs: 20 },
  Redis: { start: startEvictingRedis, driver: "node-redis" },
};

/** Whether a worker's fault came while this run of its could have been unrecorded. */
function interrupted(run, fault, outages) {
  let recordedBy = run.startedAt + LEASE_MS;
  for (const { from, to } of outages) {
    if (from <= recordedBy && to + RECONNECT_MS > recordedBy) recordedBy = to + RECONNECT_MS;
  }
  return fault.pid === run.pid && fault.to >= run.startedAt && fault.from <= recordedBy;
}

/** Counts repeated effects by the kill or freeze that explains each. One fault excuses one run. */
function explainDoubles(runs, workerFaults, outages) {
  const doubledBy = { kill: 0, freeze: 0, unexplained: 0 };
  for (const copies of Map.groupBy(runs, ({ id }) => id).values()) {
    const causes = copies.flatMap(
      (run) => workerFaults.find((fault) => interrupted(run, fault, outages)) ?? [],
    );
    for (let repeat = 1; repeat < copies.length; repeat++) doubledBy[causes.pop()?.name ?? "unexplained"]++;
  }
  return doubledBy;
}

/** Gives counts of what was delivered, done and broken. Each of `outagesMs` comes after four worker faults. */
export async function chaos({ backend, occurrences, outagesMs, limitMs }) {
  const { start, driver, ...settings } = SETUPS[backend];
  const server = await start(occurrences);
  const fleet = await createFleet(specFor(server, driver), {
    ...settings,
    leaseMs: LEASE_MS,
    storeTimeoutMs: 1000,
  });
  const deadline = Date.now() + limitMs;
  const counts = { kill: 0, freeze: 0, crash: 0, deliveries: 0, acknowledged: 0 };
  const workerFaults = [];
  const outages = [];

  try {
    const workers = await Promise.all([1, 2, 3, 4].map(() => fleet.startWorker()));
    const pick = () => Math.floor(Math.random() * workers.length);
    const FAULTS = {
      async kill() {
        const place = pick();
        const from = Date.now();
        await workers[place].stop();
        workerFaults.push({ name: "kill", pid: workers[place].child.pid, from, to: Date.now() });
        workers[place] = await fleet.startWorker();
      },
      async freeze() {
        const { child } = workers[pick()];
        const from = Date.now();
        child.kill("SIGSTOP");
        await sleep(LEASE_MS * 1.5);
        child.kill("SIGCONT");
        workerFaults.push({ name: "freeze", pid: child.pid, from, to: Date.now() });
      },
      async crash() {
        const from = Date.now();
        await server.kill();
        await sleep(outagesMs[outages.length]);
        await server.restart();
        outages.push({ from, to: Date.now() });
      },
    };

    // Faults are paced by progress, so that a run of any speed meets all of them under load.
    const faults = outagesMs.flatMap(() => FAULT_ORDER);
    const stride = Math.floor(occurrences / (faults.length + 1));
    let breaking = Promise.resolve();
    async function breakSomething(index) {
      const name = index % stride === 0 && faults[index / stride - 1];
      if (!name) return;
      await breaking;
      counts[name]++;
      breaking = FAULTS[name]();
    }

    async function succeeds(id) {
      counts.deliveries++;
      const code = await workers[pick()].deliver(id, LEASE_MS * 3);
      if (/handled|duplicate/.test(code)) return true;
      await sleep(100);
      return false;
    }
    async function deliverUntilSuccess(index, copies) {
      const attempt = () => Promise.all(Array.from({ length: copies }, () => succeeds(`occ_${index}`)));
      await until(`occ_${index}`, async () => (await attempt()).includes(true), deadline - Date.now());
    }

    let gate = Promise.resolve();
    await inParallel(occurrences, IN_FLIGHT, async (index) => {
      gate = gate.then(() => breakSomething(index));
      await gate;
      // One in ten is sent twice at once.
      await deliverUntilSuccess(index, index % 10 === 0 ? 2 : 1);
      counts.acknowledged++;
    });
    await breaking;

    // Lets workers that were frozen mid-run do their worst.
    await sleep(LEASE_MS);
    const lost = occurrences - new Set(await until("the effects", fleet.effects)).size;
    // A late retry of every occurrence finds whatever the store has forgotten.
    await inParallel(occurrences, IN_FLIGHT, (index) => deliverUntilSuccess(index, 1));

    const effects = await until("the effects", fleet.effects);
    const result = { ...counts, lost, doubled: effects.length - new Set(effects).size };
    if (settings.transactional) return result;
    const doubledBy = explainDoubles(fleet.loggedRuns(), workerFaults, outages);
    return { ...result, doubledBy, evicted: await server.evicted() };
  } finally {
    await fleet.stop();
    await server.stop();
  }
}
