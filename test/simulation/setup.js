/** Draws one history's deployment, and how unkind its world is. Most have a few kinds of fault, not all. */
export function drawSetup(random) {
  const strictOnceOnly = random.chance(0.5);
  const worker = random.pick(
    "runCallbackJob",
    "runCallbackJob",
    "reports with stores",
    "reports without stores",
  );
  // The short lease is below the stores' time limit, so a claim's reply can outlast it.
  const leaseMs = random.pick(30_000, 30_000, 30_000, 3000);
  const isBurst = random.chance(0.08);
  return {
    strictOnceOnly,
    leaseMs,
    maxRunMs: !strictOnceOnly && random.chance(0.2) ? 2 * leaseMs : undefined,
    concurrency: random.pick(Infinity, Infinity, 1, 2),
    awaitDeferred: random.chance(0.15),
    stores: random.pick("shipped", "written by the user"),
    /** Whether the store deletes a record the moment that it expires, so that it cannot be renewed. */
    sweepsAtOnce: random.chance(0.3),
    forms: random.pick(["inline"], ["defer(work)"], ["defer()"], ["inline", "defer(work)", "defer()"]),
    worker,
    usesTransactions: worker !== "reports without stores" && random.chance(0.35),
    deadlineMs: random.pick(5000, 40_000),

    /** How many occurrences come due at once, all on one process. */
    occurrences: isBurst ? 6 : random.pick(1, 1, 2),
    longWorkMs: leaseMs * random.pick(0.5, 1.5, 3.5),
    blockRate: isBurst ? 0.9 : random.pick(0, 0, 0.3),
    blockMs: leaseMs * (isBurst ? 0.28 : random.pick(0.01, 0.25, 1.2)),
    glitchRate: random.pick(0, 0, 0.05, 0.25),
    mishapRate: random.pick(0, 0.03, 0.1, 0.1),
    reportLossRate: random.pick(0, 0, 0.3, 1),
    skewRate: random.pick(0, 0, 0.4),
  };
}
