// The long form of the simulation. Shards are ranges of seeds, and can run side by side:
//
//   node test/simulation/run.js --from 0 --count 500000
//   node test/simulation/run.js --from 500000 --count 500000
//   node test/simulation/run.js --show 1234      prints one history, step by step
import { parseArgs } from "node:util";
import { play, traceOf } from "./world.js";

const { values } = parseArgs({
  options: {
    from: { type: "string", default: "0" },
    count: { type: "string", default: "100000" },
    show: { type: "string" },
  },
});

function wholeNumber(name) {
  if (!/^\d+$/.test(values[name])) throw new Error(`--${name} must be a whole number.`);
  return Number(values[name]);
}

async function show(seed) {
  console.log((await traceOf(seed)).join("\n"));
  console.log("Broken:", await play(seed));
}

async function search(from, count) {
  const startedAt = performance.now();
  /** By guarantee: how many histories broke it, and the shortest of them. */
  const broken = new Map();
  for (let seed = from; seed < from + count; seed++) {
    for (const promise of await play(seed)) {
      const steps = (await traceOf(seed)).length;
      const { histories = 0, shortest = { seed, steps } } = broken.get(promise) ?? {};
      broken.set(promise, {
        histories: histories + 1,
        shortest: steps < shortest.steps ? { seed, steps } : shortest,
      });
    }
    // Node reports an unhandled rejection, and frees what it has kept for one, only between turns.
    if (seed % 100 === 0) await new Promise(setImmediate);
  }

  const seconds = ((performance.now() - startedAt) / 1000).toFixed(1);
  console.log(`${count} histories from seed ${from}, in ${seconds} s. Guarantees broken: ${broken.size}.`);
  for (const [promise, { histories, shortest }] of broken) {
    console.log(`  ${promise}: ${histories} histories. The shortest: --show ${shortest.seed}`);
  }
  if (broken.size > 0) process.exitCode = 1;
}

if (values.show) await show(wholeNumber("show"));
else await search(wholeNumber("from"), wholeNumber("count"));
