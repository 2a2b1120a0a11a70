import { EventLoop } from "./event-loop.js";

const EPOCH = Date.UTC(2027, 0, 1);

/** What a correct wall clock shows at a time in the history. */
export const wallClockAt = (time) => EPOCH + Math.floor(time);

/** One life of a server: it receives callbacks and runs queued jobs until it is killed. */
export class Process {
  diedAt = Infinity;
  /** Stretches `{ from, until, cause }` in which it could not reach the store. */
  troubles = [];
  /** The ids of deliveries that were genuine and fresh when they arrived here. */
  genuine = new Set();
  hasNewKey = false;
  /** How many handlers and deferred works are running. */
  running = 0;
  /** Set by `startApp`. */
  backend;
  stores;
  receive;
  #world;

  constructor(world, machine, { now, skewMs }) {
    this.#world = world;
    this.machine = machine;
    this.name = machine.name;
    this.library = machine.library;
    this.loop = new EventLoop(now);
    this.skewMs = skewMs;
    machine.boot(this);
  }

  get now() {
    return this.loop.now;
  }

  get isDead() {
    return this.diedAt !== Infinity;
  }

  wallClock() {
    return wallClockAt(this.now) + this.skewMs;
  }

  newId() {
    return this.#world.newId(this.name);
  }

  fetch(url, init) {
    return this.#world.greatwait.takeReport(this, url, init);
  }

  sleep(ms) {
    return new Promise((wake) => this.loop.setTimeout(wake, ms));
  }

  /** Lets time pass while no timer fires and no message is read. */
  block(ms, cause) {
    this.#world.trace?.(this, `${cause} for ${ms} ms`);
    // A real block never ends at the very instant that a timer is due.
    const until = this.now + ms + (1 + this.#world.random.below(1023)) / 1024;
    this.troubles.push({ from: this.now, until, cause });
    this.loop.now = until;
  }
}
