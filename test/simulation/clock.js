/** A virtual clock that takes over `setTimeout` until `uninstall`. Timers fire only in `advance`. */
export function installClock(start) {
  const real = { setTimeout, clearTimeout };
  const timers = new Set();
  let now = start;
  globalThis.setTimeout = (fire, ms, argument) => {
    const timer = { at: now + ms, fire: () => fire(argument) };
    timers.add(timer);
    return timer;
  };
  performance.now = () => now - start;
  globalThis.clearTimeout = (timer) => timers.delete(timer);

  function earliest() {
    let first;
    for (const timer of timers) if (!first || timer.at < first.at) first = timer;
    return first;
  }

  return {
    now: () => now,
    sleep: (ms) => new Promise((wake) => globalThis.setTimeout(wake, ms)),
    /** How long until the next timer is due. */
    idleMs: () => (earliest()?.at ?? Infinity) - now,
    async advance(ms) {
      const end = now + ms;
      for (let timer = earliest(); timer?.at <= end; timer = earliest()) {
        timers.delete(timer);
        now = timer.at;
        timer.fire();
        await settle();
      }
      now = end;
    },
    /** Forgets every timer, as the death of every process would. */
    clear: () => timers.clear(),
    uninstall() {
      Object.assign(globalThis, real);
      delete performance.now;
    },
  };
}

/** Resolves once every promise that can settle has. */
export const settle = () => new Promise((resolve) => setImmediate(resolve));
