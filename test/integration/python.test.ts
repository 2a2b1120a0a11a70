import { join } from "node:path";
import { expect, it, onTestFinished } from "vitest";
import { createTestSender } from "../../src/testing/index.js";
import { keyEnv } from "../support/cli.js";
import { key, sign } from "../support/receiver.js";
import { ROOT } from "./support/prepare.js";
import { start, until } from "./support/processes.js";
import { program } from "./support/programs.js";

// Slow enough for threads to overlap, with threads switching as often as Python can. Attempt 1 can be made to fail.
const SLOW = `
import sys, time, receiver
sys.setswitchinterval(1e-6)
def handler(envelope):
    time.sleep(0.05)
    if envelope["data"] == "fail once" and envelope["attempt"] == 1:
        raise RuntimeError("on purpose")
    if envelope["data"] == "fail for good":
        raise receiver.PermanentFailure()
    receiver.work(envelope)
receiver.serve(handler)`;

async function startPython(args, env = {}) {
  const python = start(program("python3"), ["-B", ...args], {
    cwd: join(ROOT, "examples", "python"),
    env: { ...process.env, ...keyEnv, HOST: "127.0.0.1", PORT: "0", ...env },
  });
  onTestFinished(() => python.stop());
  let runs = "";
  python.child.stdout.on("data", (chunk) => (runs += chunk));
  const url = await until("Python to listen", () => /Listening on (\S+)\n/.exec(python.output())?.[1]);
  return {
    url,
    post: async ({ rawBody, headers }, body = rawBody) =>
      (await fetch(url, { method: "POST", headers, body, duplex: "half" })).status,
    /** Stops the receiver, and gives the occurrence id of each run. */
    async ran() {
      await python.stop();
      await until("its output to end", () => python.child.stdout.closed);
      return runs.match(/(?<=^ran )\S+/gm) ?? [];
    },
  };
}

it("passes the built command's check, and runs only the valid probes", async () => {
  const { url, ran } = await startPython(["receiver.py"]);
  const check = start(join(ROOT, "dist", "cli.js"), ["check", url], { env: { ...process.env, ...keyEnv } });
  expect(await check.exited, check.output()).toBe(0);
  expect(await ran()).toHaveLength(7);
});

it("runs each occurrence once under concurrent replays and retries", async () => {
  const { post, ran } = await startPython(["-c", SLOW]);
  const ids = Array.from({ length: 10 }, (_, index) => `occ_threads${index}`);
  for (const occurrenceId of ids) {
    const retries = await Promise.all(Array.from({ length: 10 }, () => sign({ occurrenceId })));
    const statuses = await Promise.all([...retries, ...retries].map((signed) => post(signed)));
    expect(statuses).toContain(200);
    expect(statuses.filter((status) => status !== 200 && status !== 503)).toEqual([]);
  }
  expect(await ran()).toEqual(ids);
});

it("runs again after a failure and for a redelivery, but not for their duplicates", async () => {
  const { url, ran } = await startPython(["-c", SLOW]);
  const occurrence = await createTestSender({ key, method: "PUT" }).deliver(url, { data: "fail once" });
  await occurrence.redeliver({ loseAnswers: 1 });
  expect(occurrence.attempts.map(({ status }) => status)).toEqual([500, 200, 200, 200]);
  for (const attempt of occurrence.attempts) {
    expect((await occurrence.replay(attempt)).status).toBe(200);
    expect((await occurrence.copy(attempt)).status).toBe(200);
  }
  expect(await ran()).toHaveLength(2);
});

it("answers a permanent failure with 422, and does not record it", async () => {
  const { url } = await startPython(["-c", SLOW]);
  const occurrence = await createTestSender({ key }).deliver(url, { data: "fail for good" });
  expect(occurrence.attempts.map(({ status }) => status)).toEqual([422]);
  expect((await occurrence.copy()).status).toBe(422);
});

it("reads chunked bodies up to the limit, and every timestamp form", async () => {
  const { post } = await startPython(["receiver.py"]);
  const chunked = (signed) => post(signed, new Blob([signed.rawBody]).stream());
  expect(await chunked(await sign({ data: "é".repeat(30_000) }))).toBe(200);
  expect(await chunked(await sign({ data: "x".repeat(70_000) }))).toBe(413);
  for (const timestamp of [`${Date.now()}`, new Date().toISOString()]) {
    expect(await post(await sign({ timestamp }))).toBe(200);
  }
});

it.each([
  ["during", 3_600_000, 200],
  ["after", -1000, 401],
])("takes the next key, and judges the old one, %s the overlap", async (_, endsInMs, oldKeyStatus) => {
  const next = { id: "key_next", secret: "next-secret" };
  const { post } = await startPython(["receiver.py"], {
    GREATWAIT_ENDPOINT_NEXT_KEY_ID: next.id,
    GREATWAIT_ENDPOINT_NEXT_SECRET: `${next.secret}\n`,
    GREATWAIT_ENDPOINT_OVERLAP_ENDS_AT: new Date(Date.now() + endsInMs).toISOString(),
  });
  expect([await post(await sign({ key: next })), await post(await sign())]).toEqual([200, oldKeyStatus]);
});
