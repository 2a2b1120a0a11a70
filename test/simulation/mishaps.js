// What befalls the processes. Faults of single store calls are in `database.js`.
import { wallClockAt } from "./process.js";

const MAX_MISHAPS = 3;

export class Mishaps {
  #count = 0;
  #world;

  constructor(world) {
    this.#world = world;
  }

  /** Called at each store call and as work ends, since those are the worst moments. */
  mayStrike(process, { atFinish = false } = {}) {
    const { random, setup, isCalm } = this.#world;
    if (isCalm || this.#count === MAX_MISHAPS) return;
    if (!random.chance(atFinish ? 5 * setup.mishapRate : setup.mishapRate)) return;
    this.#count++;

    const at = process.now + (atFinish ? 0 : random.below(random.pick(1, 10, setup.leaseMs)));
    // From a moment, through most of a lease, to minutes.
    const ms = Math.round(setup.leaseMs * random.pick(0.03, 0.17, 0.4, 0.55, 1.2, 2, 6));
    const kind = random.pick(
      "kill",
      "freeze",
      "cut off",
      "store down",
      "store down",
      "store full",
      "rotation",
    );
    this.#world.seen.add(`mishap: ${kind}`);
    if (kind === "kill") process.loop.post(at, () => process.loop.betweenTurns(() => this.#kill(process)));
    else if (kind === "freeze") process.loop.post(at, () => process.block(ms, "frozen"));
    else if (kind === "rotation") this.#rotateKey(at, ms);
    else if (kind === "store full") this.#world.database.fullSpells.push({ from: at, until: at + ms });
    else this.#cutOff(kind === "cut off" ? process : undefined, at, ms);
  }

  #kill(process) {
    this.#world.trace?.(process, "is killed");
    process.diedAt = process.now;
    this.#world.restart(process);
  }

  /** Cuts one process off from the store, or all of them. */
  #cutOff(only, from, ms) {
    const { random, database } = this.#world;
    const fault = random.pick("refused", "dropped", "lands late");
    database.outages.push({ process: only, from, until: from + ms, fault });
  }

  /** Each process gets the new key in its own time. */
  #rotateKey(at, overlapMs) {
    const { random, outside, greatwait, processes } = this.#world;
    outside.post(at, () => {
      greatwait.overlapEndsAt ??= wallClockAt(at) + overlapMs;
      for (const process of processes) {
        process.loop.post(at + random.pick(0, 10_000), () => {
          process.hasNewKey = true;
        });
      }
    });
  }
}
