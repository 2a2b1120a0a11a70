const ROUNDS = Number(process.env.ROUNDS ?? 9);

export const median = (values) => values.toSorted((a, b) => a - b)[values.length >> 1];

/**
 * A contender that calls `run` on `count` fresh inputs, `inFlight` at a time, and gives calls a second.
 * Making the inputs is not timed, and a synchronous `run` is not awaited.
 */
export const calling = (next, run, count, inFlight = 1) =>
  async function round() {
    const inputs = Array.from({ length: count }, next);
    // Moves the inputs out of the young generation. A full collection would also throw away optimized code.
    gc({ type: "minor" });
    gc({ type: "minor" });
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
  };

/** Runs the contenders in turn, after a warm-up and in a rotating order. Gives each one's rate in each round. */
export async function interleave(contenders, rounds = ROUNDS) {
  const names = Object.keys(contenders);
  const rates = Object.fromEntries(names.map((name) => [name, []]));
  for (let round = -1; round < rounds; round++) {
    for (const name of names) {
      const rate = await contenders[name]();
      if (round >= 0) rates[name].push(rate);
    }
    names.push(names.shift());
  }
  return rates;
}

export const whole = (value) => Number(value.toPrecision(3)).toLocaleString("en");

/** Prints a table's head, and gives the function that prints a row. */
export function table(...columns) {
  const row = (...cells) => console.log(`| ${cells.join(" | ")} |`);
  row(...columns);
  row(...columns.map(() => "---"));
  return row;
}

/** Starts a table of ratios. Gives the function that races `ours` against the other contenders, and prints that. */
export function ratios() {
  const row = table("Ours", "Against", "Ours/s", "Theirs/s", "Ratio", "Goal");
  return async (title, contenders, goals = {}) => {
    const { ours, ...peers } = await interleave(contenders);
    for (const [name, theirs] of Object.entries(peers)) {
      const ratio = median(ours.map((rate, round) => rate / theirs[round]));
      const goal = goals[name] ? `${goals[name]}${ratio < goals[name] ? ", missed" : ""}` : "";
      row(title, name, whole(median(ours)), whole(median(theirs)), ratio.toFixed(2), goal);
    }
  };
}
