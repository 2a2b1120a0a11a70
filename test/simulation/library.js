// The library keeps some state for each process. So each simulated machine gets a copy of its own, bundled
// from the source, whose timers, clocks and `fetch` are simulated. No real global is replaced.
import { fileURLToPath } from "node:url";
import { buildSync } from "esbuild";

const ENTRY = `
  export * from "./index.ts";
  export { applyPairRule, applyRule } from "./claims/rules.ts";
  export { isFinished, unlessExpired } from "./claims/record.ts";
  export { inspectableStoresOn } from "./stores/shared/stores.ts";
  export { commitCall, runAlreadyFinished } from "./stores/shared/transaction.ts";`;

const [bundle] = buildSync({
  stdin: { contents: ENTRY, resolveDir: fileURLToPath(new URL("../../src", import.meta.url)) },
  bundle: true,
  globalName: "library",
  write: false,
}).outputFiles;

function globalsOf(machine) {
  const setTimeout = (action, ms, argument) => machine.process.loop.setTimeout(() => action(argument), ms);
  return {
    globalThis: { process, setImmediate: (action) => machine.process.loop.setImmediate(action) },
    setTimeout,
    clearTimeout: (timer) => machine.process.loop.clearTimeout(timer),
    // The only interval keeps a draining process alive, and does nothing.
    setInterval() {},
    clearInterval() {},
    performance: { now: () => machine.process.loop.now },
    Date: class extends Date {
      static now = () => machine.process.wallClock();
    },
    crypto: { randomUUID: () => machine.process.newId() },
    fetch: (url, init) => machine.process.fetch(url, init),
    AbortSignal: {
      timeout(ms) {
        const controller = new AbortController();
        setTimeout(() => controller.abort(new Error("Timed out.")), ms);
        return controller.signal;
      },
    },
  };
}

/** Runs one simulated process at a time. Histories reuse machines, since loading the library is slow. */
export class Machine {
  process;
  #globals = globalsOf(this);

  constructor(name) {
    this.name = name;
    const source = `${bundle.text}; return library; //# sourceURL=library-on-${name}.js`;
    const load = new Function(...Object.keys(this.#globals), source);
    this.library = { ...load(...Object.values(this.#globals)) };
  }

  /** Starts a process, which sees nothing that the last one left on its global object. */
  boot(process) {
    this.process = process;
    const { globalThis: global } = this.#globals;
    for (const key of Object.getOwnPropertySymbols(global)) global[key] = undefined;
  }
}
