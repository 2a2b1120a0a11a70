import { execFile } from "node:child_process";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { build } from "esbuild";
import { afterAll, beforeAll, expect, it } from "vitest";
import { closedUrl, keyEnv, serveReceiver } from "../support/cli.js";

const folder = mkdtempSync(join(tmpdir(), "greatwait-bin-"));
afterAll(() => rmSync(folder, { recursive: true }));

// Built here from the source, since dist may be stale. A neutral build fails on any static Node import.
beforeAll(async () => {
  const options = {
    absWorkingDir: fileURLToPath(new URL("../../src", import.meta.url)),
    bundle: true,
    format: "esm",
    outdir: folder,
    outExtension: { ".js": ".mjs" },
  };
  await build({ ...options, platform: "node", entryPoints: { bin: "cli/bin.ts" } });
  await build({
    ...options,
    platform: "neutral",
    entryPoints: { index: "index.ts", testing: "testing/index.ts" },
  });
});

/** Runs Node to its own end. A handle left open shows as a null `exit`, from the timeout's kill. */
const node = (args, input = "") =>
  new Promise((resolve) => {
    const options = { cwd: folder, env: keyEnv, timeout: 15_000 };
    const child = execFile(process.execPath, args, options, (_, stdout, stderr) =>
      resolve({ exit: child.exitCode, stdout, stderr }),
    );
    child.stdin.end(input);
  });

it("the command reads standard input, takes a report, and exits by itself", async () => {
  const { url, handler, receive, codes } = await serveReceiver({ handler: ({ defer }) => defer(() => {}) });
  const result = await node(["bin.mjs", "send", url, "--data", "-"], '{"invoice":7}\n');
  expect(result).toEqual({
    exit: 0,
    stdout: expect.stringContaining("The report says succeeded."),
    stderr: "",
  });
  await receive.drain();
  expect(codes()).toEqual(["deferred"]);
  expect(handler.mock.calls[0][0].data).toEqual({ invoice: 7 });
});

it("the command exits 2 with one line and no stack trace", async () => {
  expect(await node(["bin.mjs", "check", await closedUrl()])).toEqual({
    exit: 2,
    stdout: "",
    stderr: expect.stringMatching(/^greatwait-receiver: Cannot reach .*\n$/),
  });
});

it.each([
  ["with Node's port", "", "{}", "127.0.0.1"],
  [
    "with no Node built-in",
    "delete process.getBuiltinModule;",
    "{ fetch: sender.fetch }",
    "greatwait.invalid",
  ],
])("the sender takes a report %s, and keeps no process alive", async (_, prelude, options, host) => {
  const program = `${prelude}
    const api = await import("./index.mjs");
    const sender = (await import("./testing.mjs")).createTestSender({ deadlineMs: 600_000 });
    let completion;
    const handler = (delivery) => ((completion = delivery.completion), delivery.defer());
    const receive = api.createCallbackReceiver({ ...api.createInMemoryCallbackStores(), resolveKey: sender.resolveKey, handler });
    const abandoned = await sender.deliver(receive);
    const reported = await sender.deliver(receive);
    await Promise.all([reported.settled(), api.reportCallbackCompletion(completion, "succeeded", ${options})]);
    console.log(abandoned.state, reported.state, new URL(completion.url).hostname);`;
  expect(await node(["--input-type=module", "-e", program])).toEqual({
    exit: 0,
    stdout: `pending succeeded ${host}\n`,
    stderr: "",
  });
});
