// The shared store, which follows the claim rules exactly, and the unreliable network in front of it.

/** How long the library waits for a call by default. */
const STORE_TIMEOUT_MS = 5000;

const GLITCHES = [
  "refused",
  "dropped",
  "lands late",
  "lands twice",
  "reply broken",
  "reply dropped",
  "reply late",
];

export class Database {
  /** Each `{ from, until, fault, process }`. One with no process cuts everyone off. */
  outages = [];
  /** Each `{ from, until }` in which finishes fail, though leases can be renewed. That excuses nothing. */
  fullSpells = [];
  #records = new Map();
  #world;
  #rules;

  constructor(world, rules) {
    this.#world = world;
    this.#rules = rules;
  }

  /** A backend as the shipped stores have one. It takes pairs. */
  backendFor(process) {
    return {
      pairs: true,
      apply: (call) => {
        this.#world.invariants.storeCalled(process, call);
        const isFull = this.fullSpells.some(({ from, until }) => from <= process.now && process.now < until);
        if (isFull && call.operation === "finish") return this.#refuseAsFull(process, call);
        return this.#send(process, call, () => this.#apply(call));
      },
      read: (ids) => this.#send(process, { operation: "read", id: ids[0] }, () => this.#read(ids)),
    };
  }

  /** A backend with no network in between. */
  directBackend() {
    return { pairs: true, apply: (call) => this.#apply(call), read: (ids) => this.#read(ids) };
  }

  /** Commits a user's transaction, and gives `false` if it must roll back because its run is recorded. */
  commit(process, call, onCommit) {
    let committed = false;
    return this.#send(process, { ...call, operation: "commit" }, () => {
      if (this.shows(call)) return committed;
      this.#apply(call);
      committed = true;
      onCommit();
      return committed;
    });
  }

  /** Whether the store has this run's finish. */
  shows(call) {
    const { isFinished, unlessExpired } = this.#rules;
    return isFinished(unlessExpired(this.#records.get(call.id), this.#world.now), call);
  }

  #get(id) {
    const record = this.#records.get(id);
    const isSwept =
      this.#world.setup.sweepsAtOnce && record !== this.#rules.unlessExpired(record, this.#world.now);
    return isSwept ? undefined : record;
  }

  #read(ids) {
    return { now: this.#world.now, records: ids.map((id) => this.#get(id)) };
  }

  #apply(call) {
    const reply = call.deliveryRecordId ? this.#applyPair(call) : this.#applyOne(call);
    if (reply.answer === "claimed") this.#world.invariants.claimGranted(call);
    return reply;
  }

  #applyOne(call) {
    const { reply, next } = this.#rules.applyRule(this.#get(call.id), call, this.#world.now);
    this.#records.set(call.id, next);
    return reply;
  }

  #applyPair(call) {
    const stored = { run: this.#get(call.id), delivery: this.#get(call.deliveryRecordId) };
    const { reply, next } = this.#rules.applyPairRule(stored, call, this.#world.now);
    this.#records.set(call.id, next.run).set(call.deliveryRecordId, next.delivery);
    return reply;
  }

  async #refuseAsFull(process, { id }) {
    this.#world.trace?.(process, `finish ${id}: the store is full`);
    await process.sleep(2);
    throw new Error("The store is full.");
  }

  /** What goes wrong with a call that is sent now, if anything, and how late that makes it. */
  #faultFor(process) {
    const { random, setup, isCalm } = this.#world;
    const { now } = process;
    for (const outage of this.outages) {
      const applies = (outage.process ?? process) === process && outage.from <= now && now < outage.until;
      // A client with an offline queue sends everything when its connection is back.
      if (applies) return { fault: outage.fault, lateMs: outage.until - now };
    }
    if (isCalm || !random.chance(setup.glitchRate)) return {};
    return { fault: random.pick(...GLITCHES), lateMs: random.pick(400, 4000, 8000, 35_000) };
  }

  #send(process, call, execute) {
    const world = this.#world;
    const { random, outside } = world;
    const describe = () =>
      `${call.operation} ${call.id} ${call.deliveryRecordId ?? ""} [${call.owner ?? ""}]`;
    const { fault, lateMs } = this.#faultFor(process);
    if (fault) {
      world.trace?.(process, `${describe()}: ${fault}`);
      const waitMs = { refused: 0, "reply broken": 0, "lands late": lateMs, "reply late": lateMs }[fault];
      const until = process.now + Math.min(waitMs ?? Infinity, STORE_TIMEOUT_MS);
      if (fault !== "lands twice") process.troubles.push({ from: process.now, until, cause: "cut off" });
    }
    if (call.operation !== "renew" && !fault) world.mishaps.mayStrike(process);

    return new Promise((resolve, reject) => {
      const fail = () => reject(new Error("The connection failed."));
      const arrivesAt = process.now + 1 + random.below(4);

      function land() {
        // A call may or may not have left a process that is killed.
        if (process.isDead && random.chance(0.5)) return;
        const reply = execute();
        world.trace?.(
          outside,
          `${describe()} from ${process.name} -> ${reply.answer ?? JSON.stringify(reply)}`,
        );
        const repliedAt = outside.now + 1 + random.below(4) + (fault === "reply late" ? lateMs : 0);
        if (fault === "reply broken") process.loop.post(repliedAt, fail);
        else if (fault !== "reply dropped") process.loop.post(repliedAt, () => resolve(reply));
      }

      if (fault === "refused") process.loop.post(arrivesAt, fail);
      else if (fault === "lands late") outside.post(arrivesAt + lateMs, land);
      else if (fault !== "dropped") outside.post(arrivesAt, land);
      if (fault === "lands twice") outside.post(arrivesAt + lateMs, land);
    });
  }
}
