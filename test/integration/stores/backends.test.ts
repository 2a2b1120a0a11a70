import { describe, expect, it, onTestFinished } from "vitest";
import { backendOf } from "../../../src/claims/shipped.js";
import { until } from "../support/processes.js";
import { BACKENDS, specFor } from "./backends.js";
import { expectToFollowTheRules } from "./differential.js";
import { createFleet, inParallel } from "./fleet.js";
import { useServer, useStores } from "./harness.js";

const ID = "occ_00000001";

describe.each(Object.entries(BACKENDS))("%s", (_, { start, drivers, sql, raceSize = 1000 }) => {
  const server = useServer(start);

  async function fleetOn(driver, settings) {
    const fleet = await createFleet(specFor(server, driver), settings);
    onTestFinished(fleet.stop);
    return fleet;
  }

  it("follows the claim rules in the differential test", async () => {
    const { stores } = await useStores(server, drivers[0]);
    await expectToFollowTheRules(backendOf(stores), Math.max(2, raceSize / 100));
  });

  it.each(drivers)("passes the conformance suite through %s", async (driver) => {
    const worker = await (await fleetOn(driver)).startWorker();
    expect(await (await fetch(`${worker.url}/conformance`)).text()).toBe("passed");
  });

  it(`runs each of ${raceSize} occurrences once when four processes race`, async () => {
    const fleet = await fleetOn(drivers[0]);
    const workers = await Promise.all([1, 2, 3, 4].map(() => fleet.startWorker()));
    const codes = [];
    await inParallel(raceSize, 16, async (index) => {
      codes.push(...(await Promise.all(workers.map((worker) => worker.deliver(`occ_${index}`)))));
    });

    const effects = await fleet.effects();
    expect([effects.length, new Set(effects).size]).toEqual([raceSize, raceSize]);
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
    await server.kill?.();
    await server.restart?.();
    const fresh = await fleet.startWorker();
    await until("the finished run", async () => (await fresh.deliver(ID)) === "duplicate_run");
    expect(await fleet.effects()).toEqual([ID]);
  });

  describe.each(sql ? drivers : [])("finishInTransaction through %s", (driver) => {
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

      expect(await late).toBe("handler_failed");
      expect(await frozen.deliver(ID)).toBe("duplicate_run");
      expect(await fleet.effects()).toEqual([ID]);
    });
  });
});
