// An upgrade from release 0.1: what it stored opens, what it queued settles, and both can run during the deploy.
import { rmSync } from "node:fs";
import { afterAll, describe, expect, it, onTestFinished } from "vitest";
import { reportCallbackCompletion, runCallbackJob } from "../../../dist/index.js";
import { checkCallbackStores } from "../../../dist/testing.js";
import { until } from "../support/processes.js";
import { BACKENDS, specFor } from "./backends.js";
import { createEffects, createFleet, inParallel } from "./fleet.js";
import { gate, receiverOn, redelivery, useServer, useStores } from "./harness.js";
import { buildRelease, load, openReleasedStores } from "./release.js";

const release = await buildRelease();
afterAll(() => rmSync(release, { recursive: true }));
const { createCallbackReceiver: create, createInMemoryCallbackStores } = await load(release, "index");

const completion = {
  token: "token",
  url: "https://greatwait.invalid/done",
  deadline: "2100-01-01T00:00:00Z",
};

/** Stands in for Greatwait's completion endpoint. */
function greatwait() {
  const statuses = [];
  async function fetch(_url, { body }) {
    statuses.push(JSON.parse(body).status);
    return new Response();
  }
  return { fetch, statuses };
}

it("passes stores that follow the release's docs through today's conformance suite", async () => {
  let time = Date.now();
  const stores = createInMemoryCallbackStores({ now: () => time });
  const names = await checkCallbackStores(stores, { advanceClock: (ms) => (time += ms) });
  expect(names).toContain("occurrences: a finish never shortens retention");
});

describe.each([
  ["SQLite", "node:sqlite"],
  ["PostgreSQL", "pg"],
  ["Redis", "ioredis"],
])("%s", (name, driver) => {
  const { start, sql } = BACKENDS[name];
  const server = useServer(start);

  /** The release's stores. `upgrade()` opens the same ones with today's code. */
  async function released() {
    const spec = specFor(server, driver);
    const { stores, commit, close } = await openReleasedStores(release, spec);
    onTestFinished(close);
    return {
      commit,
      receiver: (options) => receiverOn(stores, { create, ...options }),
      upgrade: () => useStores(server, driver, spec),
    };
  }

  /** Has the release hand an occurrence off, and gives its queued completion. */
  async function queuedBy(old, occurrenceId, options) {
    let job = "";
    const handler = (delivery) => {
      job = JSON.stringify(delivery.completion);
      delivery.defer();
    };
    expect(await old.receiver({ handler, ...options }).deliver(occurrenceId, { completion })).toBe(
      "deferred",
    );
    return JSON.parse(job);
  }

  it("knows the release's finished runs and deliveries", async () => {
    const old = await released();
    const strict = { strictOnceOnly: true, namespace: "tenant" };
    const plain = old.receiver();
    const request = await plain.sign("occ_automatic");
    await plain.receive(request);
    await plain.deliver("occ_redelivered", redelivery(3));
    await old.receiver(strict).deliver("occ_strict");

    const { stores } = await old.upgrade();
    expect(await stores.inspect("occ_redelivered")).toEqual({
      state: "finished",
      automaticFinished: false,
      redeliveryFinished: 3,
    });
    const { receive, deliver } = receiverOn(stores);
    expect((await receive(request)).body).toBe('{"code":"duplicate_delivery"}');
    expect(await deliver("occ_automatic")).toBe("duplicate_run");
    expect(await deliver("occ_redelivered", redelivery(3))).toBe("duplicate_run");
    expect(await deliver("occ_redelivered", redelivery(4))).toBe("handled");
    expect(await receiverOn(stores, strict).deliver("occ_strict", redelivery(2))).toBe("duplicate_run");
  });

  it("respects and lists the release's live leases", async () => {
    const old = await released();
    const work = gate();
    const answer = old.receiver({ handler: work.wait }).deliver("occ_held");
    await work.reached;

    const { stores } = await old.upgrade();
    const { deliver } = receiverOn(stores);
    expect(await deliver("occ_held")).toBe("in_progress");
    expect(await stores.inspect("occ_held")).toMatchObject({
      state: "running",
      lease: { holder: "unknown" },
    });
    // Redis indexes the release's keys in the background.
    await until("the lease to be listed", async () => (await stores.running()).length > 0);
    expect(await stores.running()).toMatchObject([{ occurrenceId: "occ_held" }]);

    work.open();
    expect(await answer).toBe("handled");
    expect(await deliver("occ_held")).toBe("duplicate_run");
    expect(await stores.running()).toEqual([]);
  });

  it("settles the release's queued completions through reportCallbackCompletion", async () => {
    const old = await released();
    const [done, failed] = [await queuedBy(old, "occ_done"), await queuedBy(old, "occ_failed")];

    const { stores } = await old.upgrade();
    const { fetch, statuses } = greatwait();
    await reportCallbackCompletion(done, "succeeded", { stores, fetch });
    await reportCallbackCompletion(failed, "failed", { stores, fetch });

    expect(statuses).toEqual(["succeeded", "failed"]);
    expect(await old.receiver().deliver("occ_done")).toBe("duplicate_run");
    expect(await receiverOn(stores).deliver("occ_done")).toBe("duplicate_run");
    expect(await receiverOn(stores).deliver("occ_failed")).toBe("handled");
  });

  it("runs the release's queued completions once through runCallbackJob", async () => {
    const old = await released();
    const strict = { strictOnceOnly: true, namespace: "tenant" };
    const job = await queuedBy(old, "occ_job", strict);

    const { stores } = await old.upgrade();
    const { fetch, statuses } = greatwait();
    const keys = [];
    const runJob = () =>
      runCallbackJob(job, ({ idempotencyKey }) => keys.push(idempotencyKey), { stores, fetch });

    expect(await runJob()).toMatchObject({ outcome: "succeeded", reported: true });
    expect(await runJob()).toMatchObject({ outcome: "duplicate", reported: true });
    expect(keys).toEqual(["tenant:occ_job"]);
    expect(statuses).toEqual(["succeeded", "succeeded"]);
    expect(await receiverOn(stores, strict).deliver("occ_job", redelivery(2))).toBe("duplicate_run");
  });

  if (sql) {
    it("agrees with the release on what either one's transactions recorded", async () => {
      const old = await released();
      const [theirs, ours] = [await queuedBy(old, "occ_theirs"), await queuedBy(old, "occ_ours")];
      const upgraded = await old.upgrade();
      const effects = await createEffects(upgraded, upgraded.prefix);
      await old.commit(theirs, "occ_theirs");
      await upgraded.commit(ours, "occ_ours");

      const refusal = { code: "run_already_finished" };
      await expect(async () => upgraded.commit(theirs, "occ_theirs")).rejects.toMatchObject(refusal);
      await expect(async () => old.commit(ours, "occ_ours")).rejects.toMatchObject(refusal);
      expect(await upgraded.stores.inspect("occ_theirs")).toMatchObject({ automaticFinished: true });
      expect(await receiverOn(upgraded.stores).deliver("occ_theirs")).toBe("duplicate_run");
      expect(await old.receiver().deliver("occ_ours")).toBe("duplicate_run");
      expect((await effects()).sort()).toEqual(["occ_ours", "occ_theirs"]);
    });
  }

  it.each(sql ? [false, true] : [false])(
    "races the release without doubling a run (transactions: %s)",
    async (transactional) => {
      const occurrences = 150;
      const fleet = await createFleet(specFor(server, driver), { transactional });
      onTestFinished(fleet.stop);
      const old = await Promise.all([1, 2].map(() => fleet.startWorker(undefined, release)));
      expect(await old[0].deliver("occ_before_the_deploy")).toBe("handled");
      const workers = [...old, ...(await Promise.all([1, 2].map(() => fleet.startWorker())))];

      const winners = new Set();
      await inParallel(occurrences, 8, async (index) => {
        // Each in turn is asked first.
        const order = workers.map((_, place) => workers[(index + place) % workers.length]);
        const codes = await Promise.all(order.map((worker) => worker.deliver(`occ_${index}`)));
        const decided = codes.filter((code) => code !== "in_progress" && code !== "duplicate_run");
        expect(decided).toEqual(["handled"]);
        winners.add(old.includes(order[codes.indexOf("handled")]) ? "the release" : "today's code");
      });

      const effects = await fleet.effects();
      expect(effects).toHaveLength(occurrences + 1);
      expect(new Set(effects).size).toBe(occurrences + 1);
      expect(winners).toEqual(new Set(["the release", "today's code"]));
    },
  );
});
