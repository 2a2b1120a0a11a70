const ROUNDS = Number(process.env.ROUNDS ?? 7);
const ROUND_MS = Number(process.env.ROUND_MS ?? 400);

export const median = (values) => values.toSorted((a, b) => a - b)[values.length >> 1];

/**
 * Calls `run` on `count` fresh inputs, `inFlight` at a time, and gives calls a second. Making the inputs is not
 * timed, and a synchronous `run` is not awaited.
 */
export async function rateOf(next, run, count, inFlight) {
  const inputs = Array.from({ length: count }, () => next());
  // Moves the inputs out of the young generation. A full collection would also throw away optimized code.
  globalThis.gc?.({ type: "minor" });
  globalThis.gc?.({ type: "minor" });
  let index = 0;
  async function lane() {
    while (index < count) {
      const result = run(inputs[index++]);
      if (result) await result;
    }
  }
  const start = performance.now();
  await Promise.all(Array.from({ length: inFlight }, lane));
  return (count * 1000) / (performance.now() - start);
}

/** A contender: a function that times one round of `run`, sized by the last to take about `roundMs`. */
export function calling(next, run, inFlight = 1) {
  let count = inFlight;
  return async function round(roundMs = ROUND_MS) {
    const rate = await rateOf(next, run, count, inFlight);
    count = inFlight * Math.ceil((rate * roundMs) / 1000 / inFlight);
    return rate;
  };
}

/** Runs the contenders in turn, after a warm-up and in a rotating order. Gives each one's rate in each round. */
export async function interleave(contenders, { rounds = ROUNDS, roundMs = ROUND_MS } = {}) {
  const names = Object.keys(contenders);
  const rates = Object.fromEntries(names.map((name) => [name, []]));
  for (const name of names) {
    for (const share of [0.25, 0.5, 1, 1]) await contenders[name](roundMs * share);
  }
  for (let round = 0; round < rounds; round++) {
    for (const name of names) rates[name].push(await contenders[name](roundMs));
    names.push(names.shift());
  }
  return rates;
}

/** Each contender's median time for a call, in microseconds. It measures more briefly than a comparison does. */
export async function microsOf(contenders) {
  const rates = await interleave(contenders, { rounds: Math.ceil(ROUNDS / 3), roundMs: ROUND_MS / 2 });
  return Object.values(rates).map((each) => rounded(1e6 / median(each)));
}

/** A number to three significant digits. */
export const rounded = (value) => Number(value.toPrecision(3)).toLocaleString("en");

/** Whether the ONLY variable lets this store in. */
export const isWanted = (name) => new RegExp(process.env.ONLY ?? "").test(name);

/** Prints a table's head, and gives the function that prints a row. */
export function table(...columns) {
  const row = (...cells) => console.log(`| ${cells.join(" | ")} |`);
  row(...columns);
  row(...columns.map(() => "---"));
  return row;
}

/** Starts a table of our rate over theirs. Gives the function that races two contenders and prints a row. */
export function ratios() {
  const row = table("Work", "Theirs", "In flight", "Ours/s", "Theirs/s", "Ratio", "Rounds", "Goal");
  return async ({ work, against, inFlight, goal = "" }, contenders) => {
    const { ours, theirs } = await interleave(contenders);
    const each = ours.map((rate, round) => rate / theirs[round]);
    const range = `${Math.min(...each).toFixed(2)} to ${Math.max(...each).toFixed(2)}`;
    const rates = [ours, theirs].map((side) => rounded(median(side)));
    row(work, against, inFlight, ...rates, median(each).toFixed(2), range, goal);
  };
}
