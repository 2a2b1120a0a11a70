// Runs examples/deno-kv.js on Deno, with its own KV in a file.
import { execFile } from "node:child_process";
import { cpSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { promisify } from "node:util";
import { expect, it, onTestFinished } from "vitest";
import { signCallback } from "../../../../dist/testing.js";
import { ROOT } from "../../support/prepare.js";
import { freePort, startListening } from "../../support/processes.js";
import { scratchFolder } from "../../support/servers.js";
import { inParallel } from "../fleet.js";

const DENO = join(import.meta.dirname, "node_modules", "deno", "deno");
const FLAGS = [
  "run",
  "--unstable-kv",
  "--allow-net=127.0.0.1",
  "--allow-env",
  "--allow-read",
  "--allow-write",
];
const key = { id: "key_deno", secret: "deno-kv-test-secret" };

/** A folder with the example and the built package, and the options that run Deno in it. */
function project() {
  const cwd = scratchFolder();
  onTestFinished(() => rmSync(cwd, { recursive: true, force: true }));
  const installed = join(cwd, "node_modules", "greatwait-receiver");
  for (const name of ["dist", "package.json"])
    cpSync(join(ROOT, name), join(installed, name), { recursive: true });
  for (const name of ["deno-kv.js", "work.js"]) cpSync(join(ROOT, "examples", name), join(cwd, name));
  const manifest = { type: "module", dependencies: { "greatwait-receiver": "*" } };
  writeFileSync(join(cwd, "package.json"), JSON.stringify(manifest));
  const env = {
    DENO_DIR: join(cwd, "cache"),
    DENO_NO_UPDATE_CHECK: "1",
    NO_COLOR: "1",
    HOST: "127.0.0.1",
    PORT: "0",
    KV_PATH: join(cwd, "callbacks.kv"),
    GREATWAIT_ENDPOINT_KEY_ID: key.id,
    GREATWAIT_ENDPOINT_SECRET: key.secret,
  };
  return { cwd, env };
}

async function serve({ cwd, env }) {
  const port = await freePort();
  const app = await startListening(port, DENO, [...FLAGS, "deno-kv.js"], {
    cwd,
    env: { ...env, PORT: port },
  });
  onTestFinished(() => app.stop());
  async function deliver(occurrenceId) {
    const { rawBody: body, headers } = await signCallback({ key, occurrenceId });
    const response = await fetch(`http://127.0.0.1:${port}`, { method: "POST", body, headers });
    return (await response.json()).code;
  }
  return { ...app, deliver };
}

it("passes the conformance suite", async () => {
  const options = project();
  const check = `import { checkCallbackStores } from "greatwait-receiver/testing";
    import { stores } from "./deno-kv.js";
    await checkCallbackStores(stores);
    console.log("passed");
    Deno.exit();`;
  writeFileSync(join(options.cwd, "check.js"), check);
  const { stdout } = await promisify(execFile)(DENO, [...FLAGS, "check.js"], {
    ...options,
    timeout: 100_000,
  });
  expect(stdout).toContain("passed");
});

it("runs each occurrence once when deliveries race, and remembers them after kill -9", async () => {
  const options = project();
  // One process, since a second on the same file gets "database is locked" from Deno.
  const app = await serve(options);
  const codes = [];
  await inParallel(50, 4, async (index) => {
    codes.push(...(await Promise.all([1, 2, 3].map(() => app.deliver(`occ_${index}`)))));
  });
  expect(codes.filter((code) => code === "handled")).toHaveLength(50);
  expect(codes.filter((code) => !["handled", "in_progress", "duplicate_run"].includes(code))).toEqual([]);

  await app.stop();
  const restarted = await serve(options);
  expect(await restarted.deliver("occ_49")).toBe("duplicate_run");
});

it("is the code that the manual shows", () => {
  const read = (path) => readFileSync(join(ROOT, path), "utf8");
  const [stores] = /const stores = .*?^}\);$/ms.exec(read("examples/deno-kv.js"));
  expect(read("docs/stores/custom.md")).toContain(stores);
});
