// The long form is `test/simulation/run.js`, which also prints any history step by step.
import { expect, it } from "vitest";
import { play, traceOf } from "../simulation/world.js";

const HISTORIES = 1000;

// A simulation that never met these would prove little.
const MUST_MEET = {
  answers: `handled, duplicate_delivery, duplicate_run, deferred, in_progress, overloaded, handler_failed,
    failed_permanently, run_in_doubt, store_unavailable, stale_timestamp, unknown_key, invalid_signature,
    occurrence_mismatch`,
  faults:
    "lease_lost, run_timed_out, renew_failed, finish_failed, release_failed, deferred_failed, report_failed",
  jobs: "job: succeeded, job: duplicate, job: busy, job: failed, job: rejected",
  verdicts: "verdict: succeeded, verdict: failed",
  transactions:
    "transaction: none, transaction: rolls back, transaction: swallows errors, transaction: throws after",
  mishaps:
    "mishap: kill, mishap: freeze, mishap: cut off, mishap: store down, mishap: store full, mishap: rotation",
};

it(`keeps every guarantee through ${HISTORIES} histories of faults`, { timeout: 120_000 }, async () => {
  const seen = new Set();
  for (let seed = 0; seed < HISTORIES; seed++) {
    const broken = await play(seed, { seen });
    expect(broken, `node test/simulation/run.js --show ${seed}`).toEqual([]);
  }

  const expected = Object.values(MUST_MEET).flatMap((list) => list.split(/,\s+/));
  expect([...seen].sort()).toEqual(expected.sort());
});

it("plays the same history for a seed, whatever was played before it", async () => {
  const seeds = Array.from({ length: 20 }, (_, seed) => seed);
  const traces = [];
  for (const seed of seeds) traces[seed] = await traceOf(seed);

  for (const seed of seeds.reverse()) expect(await traceOf(seed)).toEqual(traces[seed]);
});
