// What every backend must do. To run one: `npm run test:integration -- stores/backends -t "^SQLite "`.
// With OUTAGES=full, outages last as long as real ones: five minutes, and 12 s of a 35 s handler.
import { hostname } from "node:os";
import { setTimeout as sleep } from "node:timers/promises";
import { describe, expect, it, onTestFinished } from "vitest";
import { createInMemoryCallbackStores } from "../../../dist/index.js";
import { backendOf } from "../../../src/claims/shipped.js";
import { until } from "../support/processes.js";
import { BACKENDS, MAIN_BACKENDS, specFor } from "./backends.js";
import { expectToFollowTheRules } from "./differential.js";
import { createEffects, createFleet, inParallel, inThisProcess } from "./fleet.js";
import { claimOn, gate, interceptCalls, receiverOn, redelivery, useServer, useStores } from "./harness.js";
import { crash, routeTo } from "./outage.js";

const FULL = process.env.OUTAGES === "full";
const ID = "occ_00000001";

describe.each(Object.entries(BACKENDS))("%s", (name, { start, drivers, sql, raceSize: size }) => {
  const server = useServer(start);
  const isMain = MAIN_BACKENDS.includes(name);
  const raceSize = size ?? (isMain ? 1000 : 300);

  async function fleetOn(driver, settings) {
    const fleet = await createFleet(specFor(server, driver), settings);
    onTestFinished(fleet.stop);
    return fleet;
  }

  it("follows the claim rules in the differential test", async () => {
    const { stores } = await useStores(server, drivers[0]);
    await expectToFollowTheRules(backendOf(stores), Math.max(2, raceSize / 100));
  });

  it(`passes the conformance suite through ${drivers.join(", ")}`, async () => {
    // Together, as the suite mostly waits.
    const verdicts = await Promise.all(
      drivers.map(async (driver) => {
        const worker = await (await fleetOn(driver)).startWorker();
        const response = await fetch(`${worker.url}/conformance`);
        return `${driver}: ${await response.text()}`;
      }),
    );
    expect(verdicts).toEqual(drivers.map((driver) => `${driver}: passed`));
  });

  it(`runs each of ${raceSize} occurrences once when four processes race`, async () => {
    const fleet = await fleetOn(drivers[0]);
    const workers = await Promise.all([1, 2, 3, 4].map(() => fleet.startWorker()));
    const codes = [];
    await inParallel(raceSize, 16, async (index) => {
      codes.push(...(await Promise.all(workers.map((worker) => worker.deliver(`occ_${index}`)))));
    });

    const effects = await fleet.effects();
    expect(effects).toHaveLength(raceSize);
    expect(new Set(effects).size).toBe(raceSize);
    expect(codes.filter((code) => code === "handled")).toHaveLength(raceSize);
    expect(codes.filter((code) => !["handled", "in_progress", "duplicate_run"].includes(code))).toEqual([]);
  });

  it("runs the retry of a killed worker once its lease ends, and remembers it over a restart", async () => {
    const leaseMs = 1500;
    const fleet = await fleetOn(drivers[0], { leaseMs });
    const [doomed, survivor] = await Promise.all([
      fleet.startWorker("die before the work"),
      fleet.startWorker(),
    ]);

    const sentAt = Date.now();
    expect(await doomed.deliver(ID)).toBe("lost");
    await until("the retry to run", async () => (await survivor.deliver(ID)) === "handled");
    expect(Date.now() - sentAt).toBeGreaterThanOrEqual(leaseMs);

    await survivor.stop();
    const recover = await crash(server);
    await recover();
    const fresh = await fleet.startWorker();
    await until("the finished run", async () => (await fresh.deliver(ID)) === "duplicate_run");
    expect(await fleet.effects()).toEqual([ID]);
  });

  it("runs the retry of a worker that is frozen past its lease, and then no more", async () => {
    const fleet = await fleetOn(drivers[0], { leaseMs: 1000 });
    const [frozen, other] = await Promise.all([
      fleet.startWorker("freeze after the work"),
      fleet.startWorker(),
    ]);

    const late = frozen.deliver(ID);
    await until("the worker to freeze", () => frozen.output().includes("freezing"));
    await until("the takeover", async () => (await other.deliver(ID)) === "handled");
    frozen.child.kill("SIGCONT");

    expect(await late).toBe("handled");
    expect(await frozen.deliver(ID)).toBe("duplicate_run");
    // Without a transaction, this repeat is the price of not losing the work.
    expect(await fleet.effects()).toEqual([ID, ID]);
  });

  it("runs once when the client resends every call, as it does after a lost reply", async () => {
    const { stores } = await useStores(server, drivers[0]);
    interceptCalls(stores, async (call, apply) => {
      await apply(call);
      return apply(call);
    });
    const { deliver, runs } = receiverOn(stores, {
      handler(delivery) {
        if (delivery.attempt === 1) throw new Error("card declined");
      },
    });

    expect(await deliver(ID)).toBe("handler_failed");
    expect(await deliver(ID, { attempt: 2 })).toBe("handled");
    expect(await deliver(ID, { attempt: 3 })).toMatch(/^duplicate_/);
    expect(runs).toEqual([ID, ID]);
  });

  it("does not start the work when the claim's reply comes after its lease was taken over", async () => {
    const slow = await useStores(server, drivers[0]);
    const { stores } = await useStores(server, drivers[0], { prefix: slow.prefix });
    const reply = gate();
    interceptCalls(slow.stores, async (call, apply) => {
      const result = await apply(call);
      if (call.operation === "claim" && call.id === `run:${ID}`) await reply.wait();
      return result;
    });
    const late = receiverOn(slow.stores, { leaseMs: 200, storeTimeoutMs: 60_000 });
    const work = gate();
    const other = receiverOn(stores, { handler: work.wait });

    const lateAnswer = late.deliver(ID);
    await reply.reached;
    await sleep(250);
    const otherAnswer = other.deliver(ID);
    await work.reached;
    reply.open();

    expect(await lateAnswer).toMatch(/^(in_progress|store_unavailable)$/);
    expect(late.runs).toEqual([]);
    work.open();
    expect(await otherAnswer).toBe("handled");
  });

  const outageMs = FULL ? 300_000 : isMain ? 5000 : 500;
  it(`runs nothing again after an outage of ${outageMs} ms from just before the handler ends`, {
    timeout: outageMs + 120_000,
  }, async () => {
    const { stores, prefix } = await useStores(server, drivers[0]);
    const [plainWork, strictWork] = [gate(), gate()];
    const plain = receiverOn(stores, { handler: plainWork.wait });
    const strict = receiverOn(stores, { handler: strictWork.wait, strictOnceOnly: true });
    const impatient = receiverOn(stores, { storeTimeoutMs: 300 });
    const answers = Promise.all([plain.deliver("occ_plain"), strict.deliver("occ_strict")]);
    await Promise.all([plainWork.reached, strictWork.reached]);

    const recover = await crash(server);
    onTestFinished(recover);
    const outage = sleep(outageMs);
    plainWork.open();
    strictWork.open();
    expect(await impatient.deliver("occ_during")).toBe("store_unavailable");
    expect(impatient.runs).toEqual([]);
    await outage;
    await recover();

    expect(await answers).toEqual(["handled", "handled"]);
    await Promise.all([plain.receive.drain(), strict.receive.drain()]);
    // Other receivers, which know only what the store does.
    const elsewhere = await useStores(server, drivers[0], { prefix });
    const retry = receiverOn(elsewhere.stores);
    const strictRetry = receiverOn(elsewhere.stores, { strictOnceOnly: true });
    expect(await retry.deliver("occ_plain", { attempt: 2 })).toBe("duplicate_run");
    expect(await strictRetry.deliver("occ_strict", redelivery(2))).toBe("duplicate_run");
    await until(
      "the refused occurrence to run",
      async () => (await retry.deliver("occ_during")) === "handled",
    );
  });

  // The default lease and timeout, a 35 s handler and an outage of 12 s over two renewals, to scale.
  const second = FULL ? 1000 : 140;
  if (isMain) {
    it("does not abort a handler for an outage that its lease outlasts", async () => {
      const route = await routeTo(server);
      const { stores } = await useStores(route, drivers[0]);
      await receiverOn(stores).deliver("occ_first");
      const started = Promise.withResolvers();
      const { deliver, runs, events } = receiverOn(stores, {
        leaseMs: 30 * second,
        storeTimeoutMs: 5 * second,
        handler({ signal }) {
          started.resolve();
          return sleep(35 * second, undefined, { signal });
        },
      });

      const answer = deliver(ID);
      await Promise.race([started.promise, answer]);
      await sleep(9 * second);
      // Redis clients pause between reconnections for longer than the scaled lease has left.
      const resume = sql || FULL ? route.cut() : route.stall();
      await sleep(12 * second);
      resume();

      expect(await answer).toBe("handled");
      expect(events.map(({ code }) => code)).toContain("renew_failed");
      expect(runs).toEqual([ID]);
    });
  }

  it("says through inspect what has run, and who holds a run", async () => {
    const { stores } = await useStores(server, drivers[0]);
    const scope = { namespace: "tenant's" };
    const work = gate();
    const { deliver } = receiverOn(stores, { ...scope, handler: work.wait });
    const nothing = { automaticFinished: false, redeliveryFinished: 0 };
    expect(await stores.inspect(ID, scope)).toEqual({ state: "unknown", ...nothing });

    const sentAt = Date.now();
    const answer = deliver(ID);
    await work.reached;
    const { lease, ...held } = await stores.inspect(ID, scope);
    expect(held).toEqual({ state: "running", ...nothing });
    expect(lease.holder).toBe(`${hostname()}:${process.pid}`);
    expect(lease.since.getTime()).toBeGreaterThanOrEqual(sentAt);
    expect(lease.until.getTime()).toBeGreaterThan(Date.now());
    expect(await stores.inspect(ID)).toEqual({ state: "unknown", ...nothing });

    work.open();
    expect(await answer).toBe("handled");
    expect(await deliver(ID, redelivery(3))).toBe("handled");
    const facts = { automaticFinished: true, redeliveryFinished: 3 };
    expect(await stores.inspect(ID, scope)).toEqual({ state: "finished", ...facts });
  });

  it("lists held runs oldest first, or has no running() if it cannot list", async () => {
    const { stores } = await useStores(server, drivers[0]);
    if (!backendOf(stores).heldRuns) return expect(stores).not.toHaveProperty("running");
    expect(await stores.running()).toEqual([]);

    const ownerAt = (second) => `${1_767_500_000_000 + second * 1000}@web-1:41@${crypto.randomUUID()}`;
    await stores.occurrences.finish(claimOn("occ_finished"));
    await stores.occurrences.claim(claimOn("occ_lapsed", { owner: ownerAt(0), leaseMs: 1 }));
    await stores.replay.claim(claimOn("dlv_held", { owner: ownerAt(0) }));
    await stores.occurrences.claim(claimOn("occ_a", { owner: ownerAt(3) }));
    await stores.occurrences.claim(claimOn("tenant:occ_b", { owner: ownerAt(1), leaseMs: 600_000 }));
    await stores.occurrences.claim(claimOn("occ_c", { owner: ownerAt(2) }));

    expect(await stores.running({ limit: 2 })).toMatchObject([
      { occurrenceId: "occ_b", namespace: "tenant", lease: { holder: "web-1:41" } },
      { occurrenceId: "occ_c", namespace: undefined, lease: { since: new Date(1_767_500_002_000) } },
    ]);
    expect(await stores.running()).toHaveLength(3);
  });

  describe.each(sql ? drivers : [])("finishInTransaction through %s", (driver) => {
    it("answers 500 when the transaction rolls back in silence, and runs the retry", async () => {
      const opened = await useStores(server, inThisProcess(driver));
      const effects = await createEffects(opened, opened.prefix);
      const decline = () => {
        throw new Error("card declined");
      };
      const swallowed = [];
      const { deliver } = receiverOn(opened.stores, {
        async handler(delivery) {
          try {
            await opened.commit(delivery, ID, delivery.attempt === 1 ? decline : undefined);
          } catch (error) {
            swallowed.push(error.message);
          }
        },
      });

      expect(await deliver(ID)).toBe("handler_failed");
      expect(swallowed).toEqual(["card declined"]);
      expect(await effects()).toEqual([]);
      expect(await deliver(ID, { attempt: 2 })).toBe("handled");
      expect(await deliver(ID, { attempt: 3 })).toBe("duplicate_run");
      expect(await effects()).toEqual([ID]);
    });

    it("leaves one row when a worker is killed just after its commit", async () => {
      const fleet = await fleetOn(driver, { transactional: true });
      const [doomed, survivor] = await Promise.all([
        fleet.startWorker("die after the work"),
        fleet.startWorker(),
      ]);

      expect(await doomed.deliver(ID)).toBe("lost");
      expect(await survivor.deliver(ID)).toBe("duplicate_run");
      expect(await fleet.effects()).toEqual([ID]);
    });

    it("leaves one row when a worker is frozen past its lease and resumed", async () => {
      const fleet = await fleetOn(driver, { transactional: true, leaseMs: 500 });
      const [frozen, other] = await Promise.all([
        fleet.startWorker("freeze before the work"),
        fleet.startWorker(),
      ]);

      const late = frozen.deliver(ID);
      await until("the worker to freeze", () => frozen.output().includes("freezing"));
      await until("the takeover", async () => (await other.deliver(ID)) === "handled");
      frozen.child.kill("SIGCONT");

      expect(await late).toBe("duplicate_run");
      expect(await frozen.deliver(ID)).toBe("duplicate_run");
      expect(await fleet.effects()).toEqual([ID]);
    });
  });
});

it("the memory stores follow the claim rules in the differential test", async () => {
  await expectToFollowTheRules(backendOf(createInMemoryCallbackStores()), 10);
});
