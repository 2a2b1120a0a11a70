// Starts receiver processes on shared stores, delivers to them, and counts what they did.
import { once } from "node:events";
import { readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { signCallback } from "../../../dist/testing.js";
import { start } from "../support/processes.js";
import { nodeBinary } from "../support/programs.js";
import { scratchFolder } from "../support/servers.js";
import { openStores } from "./backends.js";

const key = { id: "key_fleet", secret: "fleet-test-secret" };
const WORKER = fileURLToPath(new URL("worker.js", import.meta.url));

/** Runs `task` for each index below `count`, `width` at a time. */
export async function inParallel(count, width, task) {
  let next = 0;
  const lane = async () => {
    while (next < count) await task(next++);
  };
  await Promise.all(Array.from({ length: width }, lane));
}

/** better-sqlite3 13 crashes on Node 22.13, so only workers load it, and they run on a newer Node. */
export const inThisProcess = (driver) => (driver === "better-sqlite3" ? "node:sqlite" : driver);

/** Creates the table that a driver's `commit` writes to. Gives the function that lists the ids in it. */
export async function createEffects(opened, prefix) {
  await (opened.createEffects?.() ?? opened.query(`CREATE TABLE ${prefix}effects (id text)`));
  if (opened.effects) return opened.effects;
  return async () => (await opened.query(`SELECT id FROM ${prefix}effects`)).map(({ id }) => id);
}

/** Workers that share `spec`'s stores. Their effects are rows if `transactional`, else lines in a file. */
export async function createFleet(spec, settings = {}) {
  const folder = scratchFolder();
  const log = join(folder, "effects.log");
  writeFileSync(log, "");
  const processes = [];
  const driver = inThisProcess(spec.driver);
  const admin = settings.transactional && (await openStores({ ...spec, driver }));
  const committedEffects = admin && (await createEffects(admin, spec.prefix));
  const loggedRuns = () =>
    readFileSync(log, "utf8")
      .split("\n")
      .slice(0, -1)
      .map((line) => JSON.parse(line));

  return {
    /** `release` is the folder of an earlier release's build, for the worker to run in place of this one. */
    async startWorker(fault, release) {
      const argument = JSON.stringify({ spec, key, log, fault, release, ...settings });
      const node = driver === spec.driver ? process.execPath : nodeBinary("24");
      const worker = start(node, [WORKER, argument], { stdio: ["ignore", "pipe", "pipe", "ipc"] });
      processes.push(worker);
      const [port] = await Promise.race([once(worker.child, "message"), worker.exited.then(() => [])]);
      if (!port) throw new Error(`A worker did not start:\n${worker.output()}`);
      const url = `http://127.0.0.1:${port}`;

      /** Sends a new delivery, and gives the answer's code, or "lost" if none came. */
      async function deliver(occurrenceId, timeoutMs = 60_000) {
        const { rawBody: body, headers } = await signCallback({ key, occurrenceId });
        return fetch(url, { method: "POST", body, headers, signal: AbortSignal.timeout(timeoutMs) })
          .then(async (response) => (await response.json()).code)
          .catch(() => "lost");
      }
      return { ...worker, url, deliver };
    },

    /** The occurrence id of every effect, repeats included. */
    effects: async () => (admin ? committedEffects() : loggedRuns().map(({ id }) => id)),

    /** Without transactions: `{ id, pid, startedAt }` for every effect. */
    loggedRuns,

    async stop() {
      await Promise.all(processes.map((worker) => worker.stop()));
      if (admin) await admin.close();
      rmSync(folder, { recursive: true });
    },
  };
}
