// The random choices that make one history. The scheduler's order of events is the rest of it.
import fc from "fast-check";

const mostly = (usual, weight, ...rare) => fc.constantFrom(...Array(weight).fill(usual), ...rare);
const receiver = fc.nat(2);

const delivery = fc.record({
  to: receiver,
  occurrence: fc.nat(1),
  redeliveryAttempt: mostly(0, 5, 9, 9, 10),
  forgery: mostly(undefined, 20, "secret", "body", "occurrence", "retired key"),
  /** Receivers that get the very same bytes again. */
  replayTo: fc.array(receiver, { maxLength: 1 }),
  afterMs: mostly(0, 4, 100, 6000, 31_000, 70_000),
});

const work = fc.record({
  form: mostly("inline", 3, "defer(work)", "defer()"),
  durationMs: mostly(0, 5, 1000, 45_000, 80_000),
  ending: mostly("finishes", 4, "throws", "heeds the signal"),
  reportLost: mostly(false, 3, true),
});

const happening = fc.record({
  kind: fc.constantFrom("crash", "time passes", "rotation", "key deploy"),
  to: receiver,
  ms: fc.constantFrom(1, 1000, 6000, 31_000),
  /** How many scheduled steps to let by first, so that it can strike at any await. */
  afterSteps: fc.nat(25),
});

/** One history. `works` and `storeFaults` are used up in the order that handlers and store calls happen. */
export const history = fc.record({
  strictOnceOnly: fc.boolean(),
  skewsMs: fc.array(mostly(0, 6, -250_000, 250_000, 400_000), { minLength: 3, maxLength: 3 }),
  deliveries: fc.array(delivery, { minLength: 2, maxLength: 6 }),
  works: fc.array(work, { minLength: 4, maxLength: 4 }),
  storeFaults: fc.array(
    mostly(undefined, 10, "fails", "stalls", "applies late", "applies, then fails", "applies, no reply"),
    {
      maxLength: 30,
      size: "max",
    },
  ),
  /** A stretch of store calls that all fail. */
  outage: fc.record({ from: fc.nat(40), length: mostly(0, 3, 8) }),
  happenings: fc.array(happening, { maxLength: 4 }),
});
