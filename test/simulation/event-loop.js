// Event loops on virtual time. Each has Node's three phases, and can be blocked while the others go on.

const PHASES = ["timers", "inbox", "immediates"];

function insertByTime(queue, task) {
  let index = queue.length;
  for (; index > 0 && queue[index - 1].at > task.at; index--) queue[index] = queue[index - 1];
  queue[index] = task;
  return task;
}

export class EventLoop {
  /** In milliseconds. It is ahead of other loops while this one is blocked. */
  now;
  #queues = { timers: [], inbox: [], immediates: [] };
  #phase = 0;
  /** What was due when the current phase began. */
  #ready = [];
  #betweenTurns;

  constructor(now) {
    this.now = now;
  }

  setTimeout(action, ms) {
    return insertByTime(this.#queues.timers, { at: this.now + Math.max(Math.ceil(ms), 1), action });
  }

  clearTimeout(timer) {
    for (const queue of [this.#queues.timers, this.#ready]) {
      const index = queue.indexOf(timer);
      if (index >= 0) queue.splice(index, 1);
    }
  }

  setImmediate(action) {
    this.#queues.immediates.push({ at: this.now, action });
  }

  /** Has a message from outside arrive at a given time. */
  post(at, action) {
    insertByTime(this.#queues.inbox, { at, action });
  }

  /** Calls `action` once nothing is left of the current turn. Only the latest such action is kept. */
  betweenTurns(action) {
    this.#betweenTurns = action;
  }

  get #isMidTurn() {
    return this.#ready.length > 0 || this.#queues.immediates.length > 0;
  }

  /** When the loop next has something to do. */
  get dueAt() {
    if (this.#isMidTurn || this.#betweenTurns) return this.now;
    const { timers, inbox } = this.#queues;
    return Math.max(this.now, Math.min(timers[0]?.at ?? Infinity, inbox[0]?.at ?? Infinity));
  }

  /** Runs one callback. */
  step() {
    if (this.#betweenTurns && !this.#isMidTurn) {
      const action = this.#betweenTurns;
      this.#betweenTurns = undefined;
      return action();
    }
    this.now = this.dueAt;
    while (this.#ready.length === 0) {
      this.#phase = (this.#phase + 1) % PHASES.length;
      const queue = this.#queues[PHASES[this.#phase]];
      while (queue.length > 0 && queue[0].at <= this.now) this.#ready.push(queue.shift());
    }
    return this.#ready.shift().action();
  }
}

/** Resolves once every promise that can settle has: Node runs a tick only after the last microtask. */
const promisesSettled = () => new Promise(process.nextTick);

/**
 * Runs the outside world and the processes, earliest callback first, and gives whether they all came to rest
 * by `limit`. The outside world uses no promises, so its callbacks need no wait.
 */
export async function runUntilIdle(outside, processes, limit) {
  await promisesSettled();
  for (;;) {
    let next = outside;
    let nextAt = outside.dueAt;
    for (const { loop } of processes) {
      const { dueAt } = loop;
      if (dueAt >= nextAt) continue;
      next = loop;
      nextAt = dueAt;
    }
    if (nextAt > limit) return nextAt === Infinity;
    next.step();
    if (next !== outside) await promisesSettled();
  }
}
