// Whole processes, each on a bundle of the source.
import { execFile } from "node:child_process";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";
import { build } from "esbuild";
import { expect, it } from "vitest";

const PRELUDE = `
import { createCallbackReceiver, createInMemoryCallbackStores } from "./index.ts";
import { signCallback } from "./testing/sender/sign.ts";
const key = { id: "key_1", secret: "secret" };
const stores = createInMemoryCallbackStores();
const receive = createCallbackReceiver({ ...stores, resolveKey: () => key.secret, storeTimeoutMs: 200, handler() {} });
const deliver = async (occurrenceId) => (await receive(await signCallback({ key, occurrenceId }))).status;
`;

async function outputOf(program, flags = []) {
  const { outputFiles } = await build({
    stdin: { contents: PRELUDE + program, resolveDir: fileURLToPath(new URL("../../src", import.meta.url)) },
    bundle: true,
    format: "esm",
    platform: "node",
    write: false,
  });
  const running = promisify(execFile)(process.execPath, [...flags, "--input-type=module"], {
    timeout: 50_000,
  });
  running.child.stdin.end(outputFiles[0].text);
  return (await running).stdout.trim();
}

it.concurrent.each([
  ["fails", "Promise.reject(new Error('away'))"],
  ["stalls", "new Promise(() => {})"],
])("a finish that always %s does not keep the process alive", async (_, fault) => {
  const output = await outputOf(`
    stores.occurrences.finish = () => ${fault};
    console.log(await deliver("occ_1"));`);
  expect(output).toBe("200");
});

it.concurrent("drain() keeps it alive until the finish lands", async () => {
  const output = await outputOf(`
    const { finish } = stores.occurrences;
    stores.occurrences.finish = () => Promise.reject(new Error("away"));
    await deliver("occ_1");
    setTimeout(() => (stores.occurrences.finish = finish), 500).unref();
    await receive.drain();
    console.log((await stores.inspect("occ_1")).state);`);
  expect(output).toBe("finished");
});

it.concurrent("full memory stores refuse claims, and fit a heap of 256 MB", async () => {
  const program = `
    const claim = { owner: "a", leaseMs: 1000, retainMs: Infinity, redeliveryAttempt: 0, strictOnceOnly: true };
    try {
      for (;;) {
        for (const store of [stores.occurrences, stores.replay]) {
          const id = "occ_" + crypto.randomUUID();
          store.claim({ ...claim, id });
          store.finish({ ...claim, id });
        }
      }
    } catch {
      console.log(await deliver("occ_1"));
    }`;
  expect(await outputOf(program, ["--max-old-space-size=256"])).toBe("503");
}, 60_000);
