// One history: three servers on a shared store, Greatwait, a queue and an operator. A seed decides all of it.
import { startApp } from "./app.js";
import { Database } from "./database.js";
import { EventLoop, runUntilIdle } from "./event-loop.js";
import { Greatwait } from "./greatwait.js";
import { Invariants } from "./invariants.js";
import { Machine } from "./library.js";
import { Mishaps } from "./mishaps.js";
import { Process } from "./process.js";
import { Random } from "./random.js";
import { drawSetup } from "./setup.js";

const SERVERS = ["A", "B", "C"].map((name) => new Machine(name));
const CONSOLE = new Machine("operator");
const HOUR_MS = 3_600_000;

class World {
  /** The loop of everything that is not a process: the store, Greatwait and the queue. */
  outside = new EventLoop(0);
  /** The living servers, and then the operator's console. */
  processes = [];
  /** Set once the faults are over. */
  isCalm = false;
  database = new Database(this, CONSOLE.library);
  greatwait = new Greatwait(this);
  invariants = new Invariants(this);
  mishaps = new Mishaps(this);
  #runs = [];
  #ids = 0;

  constructor(seed, { seen = new Set(), trace }) {
    this.random = new Random(seed);
    this.setup = drawSetup(this.random);
    this.seen = seen;
    this.trace = trace;
    for (const machine of SERVERS) {
      const skewMs = this.random.chance(this.setup.skewRate)
        ? this.random.pick(-250_000, 250_000, 400_000)
        : 0;
      this.processes.push(this.#startServer(machine, { now: 0, skewMs }));
    }
    this.processes.push(new Process(this, CONSOLE, { now: 0, skewMs: 0 }));
  }

  get now() {
    return this.outside.now;
  }

  newId(prefix) {
    return `${prefix}_${++this.#ids}`;
  }

  anyProcess() {
    return this.processes[this.random.below(SERVERS.length)];
  }

  noteEvent(process, { code, status, deliveryId }) {
    this.seen.add(code);
    this.trace?.(process, `${status ?? "event"} ${code} ${deliveryId ?? ""}`);
  }

  restart(dead) {
    this.processes[this.processes.indexOf(dead)] = this.#startServer(dead.machine, dead);
  }

  #startServer(machine, { now, skewMs }) {
    const process = new Process(this, machine, { now, skewMs });
    process.hasNewKey = this.greatwait.overlapEndsAt !== undefined;
    startApp(this, process);
    return process;
  }

  async play() {
    this.trace?.(this.outside, JSON.stringify(this.setup));
    this.#schedule();
    if (await this.#comesToRest()) {
      this.invariants.checkAtRest();
      await this.#retryInCalm();
    }
    this.invariants.checkHistory();
    return this.invariants.violations;
  }

  async #comesToRest() {
    const isIdle = await runUntilIdle(this.outside, this.processes, this.now + HOUR_MS);
    this.invariants.check(isIdle, "renewals and retries come to an end");
    return isIdle;
  }

  /** Each occurrence comes due at the start. Late copies, redeliveries, forgeries and verdicts follow. */
  #schedule() {
    const { random, outside, greatwait, setup } = this;
    const later = (action) =>
      outside.setTimeout(action, random.below(setup.leaseMs * random.pick(0.001, 2, 6)));
    const first = this.anyProcess();

    for (let index = 0; index < setup.occurrences; index++) {
      const automatic = { occurrenceId: `occ_${index}`, redeliveryAttempt: 0 };
      this.#runs.push(automatic);
      greatwait.deliver(automatic, { to: first });
      for (let extras = index < 2 ? random.below(4) : 0; extras > 0; extras--) {
        const run = { ...automatic, redeliveryAttempt: random.pick(0, 9, 9, 10) };
        if (run.redeliveryAttempt) this.#runs.push(run);
        later(() => greatwait.deliver(run));
      }
      if (random.chance(0.2)) later(() => greatwait.forge(automatic));
      if (setup.strictOnceOnly && random.chance(0.2)) later(() => this.#settleByHand(automatic));
    }
  }

  /** The operator finds out how a run really ended, and tells the stores. */
  #settleByHand(run) {
    const operator = this.processes.at(-1);
    const { inspectableStoresOn, settleCallbackRun } = operator.library;
    operator.loop.post(this.now, () => {
      const verdict = this.invariants.verdictOn(run, operator.now);
      if (!verdict) return;
      this.noteEvent(operator, { code: `verdict: ${verdict}` });
      settleCallbackRun(inspectableStoresOn(this.database.directBackend()), run.occurrenceId, verdict);
    });
  }

  /** The clocks are set right and every lease ends. Then one more delivery must settle each run. */
  async #retryInCalm() {
    const { outside, greatwait, invariants } = this;
    this.isCalm = true;
    outside.now = Math.max(outside.now, ...this.processes.map(({ now }) => now)) + HOUR_MS;
    const servers = this.processes.slice(0, SERVERS.length);
    let drained = 0;
    for (const process of servers) {
      process.skewMs = 0;
      process.hasNewKey = greatwait.overlapEndsAt !== undefined;
      process.receive.drain().then(() => drained++);
    }

    const waiting = [...this.#runs];
    const retryNext = (isSettled = false) => {
      greatwait.deliverOnce(waiting[0], ({ status, body }) => {
        if (body.includes("run_in_doubt") && !isSettled) {
          this.#settleByHand(waiting[0]);
          outside.setTimeout(() => retryNext(true), 10);
        } else if (status === 200) {
          waiting.shift();
          if (waiting.length > 0) retryNext();
        }
      });
    };
    retryNext();
    await this.#comesToRest();
    invariants.check(drained === servers.length, "drain() resolves once the work is over");
    invariants.check(waiting.length === 0, "no work is lost");
  }
}

/**
 * Plays one history, and gives the guarantees that it broke. The codes and faults that it meets are added to
 * `seen`. `trace(actor, text)` gets each step.
 */
export async function play(seed, options = {}) {
  const { stackTraceLimit } = Error;
  // Stacks would be a large part of the time.
  Error.stackTraceLimit = 0;
  try {
    return await new World(seed, options).play();
  } finally {
    Error.stackTraceLimit = stackTraceLimit;
  }
}

/** One history's steps as lines of text, in order of time. */
export async function traceOf(seed) {
  const steps = [];
  await play(seed, { trace: ({ now, name = "store" }, text) => steps.push({ now, name, text }) });
  steps.sort((a, b) => a.now - b.now);

  // An owner ends in a count that a reused machine carries over, so each is named by its order in this history.
  const owners = new Map();
  function nameOf(owner) {
    if (!owners.has(owner)) owners.set(owner, `owner ${owners.size + 1}`);
    return owners.get(owner);
  }
  return steps.map(({ now, name, text }) => {
    const named = text.replace(/\d+@[^@\s]+@\w+/g, nameOf);
    return `${(now / 1000).toFixed(3).padStart(9)} ${name.padEnd(8)} ${named}`;
  });
}
