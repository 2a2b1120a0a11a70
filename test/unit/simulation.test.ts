// `HISTORIES=1000000 npm test -- simulation` runs the long form; `SEED` picks other histories.
import fc from "fast-check";
import { expect, it } from "vitest";
import { history } from "../simulation/history.js";
import { play } from "../simulation/world.js";
import { expectNoLeak } from "../support/leaks.js";

const numRuns = Number(process.env.HISTORIES ?? 1000);
const seed = Number(process.env.SEED ?? 20270101);

it(
  `keeps every guarantee through ${numRuns} histories of faults`,
  async () => {
    const seen = new Set();
    const property = fc.asyncProperty(history, fc.scheduler(), async (choices, scheduler) => {
      expect(await play(choices, scheduler, seen)).toEqual([]);
      expectNoLeak();
    });
    await fc.assert(property, { numRuns, seed, unbiased: true });

    // A simulation that never met these would prove little.
    const met =
      `handled duplicate_delivery duplicate_run deferred in_progress handler_failed store_unavailable
      stale_timestamp unknown_key invalid_signature occurrence_mismatch lease_lost run_timed_out renew_failed
      finish_failed release_failed deferred_failed report_failed`.split(/\s+/);
    expect([...seen].sort()).toEqual(met.sort());
  },
  60_000 + numRuns * 20,
);
