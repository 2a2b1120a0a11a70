import { describe, expect, it, vi } from "vitest";
import { permanentFailure, runCallbackJob } from "../../src/index.js";
import { copyOf, deferrable, mockCompletionEndpoint } from "../support/completion.js";
import { handingOff } from "../support/hand-off.js";
import { crash, fakeTime, gate, hurry, occurrenceId, redelivery } from "../support/receiver.js";

const endpoint = mockCompletionEndpoint();

it("runs the work once however often the job comes, and reports each time", async () => {
  const { handOff, worker, deliver } = handingOff({ namespace: "jobs" });
  const completion = await handOff(redelivery(2));
  const work = vi.fn();
  expect(await runCallbackJob(completion, work, worker)).toEqual({ outcome: "succeeded", reported: true });
  expect(await runCallbackJob(completion, work, worker)).toEqual({ outcome: "duplicate", reported: true });
  expect(work.mock.calls).toMatchObject([[{ idempotencyKey: `jobs:${occurrenceId}:r2` }]]);
  expect(endpoint.statuses()).toEqual(["succeeded", "succeeded"]);
  expect(await deliver(redelivery(2))).toBe("200 duplicate_run");
});

it("keeps out its own copy and Greatwait's retries, for hours", async () => {
  const advance = fakeTime();
  const { handOff, worker, deliver } = handingOff();
  const completion = await handOff();
  const { work, started, open } = gate();
  const first = runCallbackJob(completion, work, worker);
  const { signal } = await started;
  await advance(3 * 3_600_000);
  expect(await runCallbackJob(completion, crash, worker)).toEqual({ outcome: "busy", reported: false });
  expect(await deliver()).toBe("503 in_progress");
  expect(signal.aborted).toBe(false);
  open();
  expect((await hurry(first)).outcome).toBe("succeeded");
  expect(endpoint.statuses()).toEqual(["succeeded"]);
});

it("gives way to a later hand-off", async () => {
  const advance = fakeTime();
  const { handOff, worker } = handingOff();
  const early = await handOff();
  await advance(60_000);
  const late = await handOff();
  expect((await runCallbackJob(early, crash, worker)).outcome).toBe("busy");
  expect((await hurry(runCallbackJob(late, () => {}, worker))).outcome).toBe("succeeded");
});

it.each([new Error("declined"), permanentFailure()])(
  "reports a throw as failed, and lets the retry run",
  async (error) => {
    const { handOff, worker } = handingOff({ strictOnceOnly: true });
    const result = await runCallbackJob(await handOff(), () => Promise.reject(error), worker);
    expect(result).toEqual({ outcome: "failed", reported: true, error });
    expect(endpoint.statuses()).toEqual(["failed"]);
    await expect(handOff()).resolves.toBeDefined();
  },
);

it("resolves when its report is refused, with the run recorded", async () => {
  const { handOff, worker, deliver } = handingOff();
  endpoint.answers.push(410);
  const result = await runCallbackJob(await handOff(), () => {}, worker);
  expect(result).toMatchObject({ outcome: "succeeded", reported: false, error: { code: "report_failed" } });
  expect(await deliver()).toBe("200 duplicate_run");
});

it("resolves when the store goes away at the finish, and records it later", async () => {
  const advance = fakeTime();
  const { handOff, worker, deliver, database } = handingOff();
  const completion = await handOff();
  const work = vi.fn(() => void Object.assign(database, { away: true }));
  expect(await hurry(runCallbackJob(completion, work, worker))).toEqual({
    outcome: "succeeded",
    reported: true,
  });
  await advance(120_000);
  database.away = false;
  await advance(500);
  expect(await deliver()).toBe("200 duplicate_run");
});

it("may take over while the handler is still running, without a lost lease", async () => {
  const advance = fakeTime();
  const { deliver, handler, worker, codes } = handingOff({ strictOnceOnly: true });
  handler.mockImplementationOnce(async ({ defer, completion, signal }) => {
    defer();
    await hurry(runCallbackJob(copyOf(completion), crash, worker));
    await advance(15_000);
    signal.throwIfAborted();
  });
  await deliver(deferrable());
  expect(codes()).toEqual(["deferred"]);
  expect((await worker.stores.inspect(occurrenceId)).state).toBe("unknown");
});

describe("the caller's signal", () => {
  it("aborts the work's, and a return after that is no success", async () => {
    const { handOff, worker } = handingOff();
    const controller = new AbortController();
    const work = ({ signal }) => {
      controller.abort("shutdown");
      expect(signal.reason).toBe("shutdown");
    };
    const result = await runCallbackJob(await handOff(), work, { ...worker, signal: controller.signal });
    expect(result).toEqual({ outcome: "failed", reported: false, error: "shutdown" });
  });

  it("does not undo work that never took it", async () => {
    const { handOff, worker, deliver } = handingOff();
    const controller = new AbortController();
    const options = { ...worker, signal: controller.signal };
    expect((await runCallbackJob(await handOff(), () => controller.abort(), options)).outcome).toBe(
      "succeeded",
    );
    expect(await deliver()).toBe("200 duplicate_run");
  });
});

describe("rejects, with nothing run or reported,", () => {
  it.each([
    ["no completion", () => undefined, {}, "invalid_completion"],
    ["no claims", ({ claims: _, ...rest }) => rest, {}, "invalid_completion"],
    ["no stores", copyOf, { stores: undefined }, "invalid_option"],
    ["a bad leaseMs", copyOf, { leaseMs: "30s" }, "invalid_option"],
    ["a bad signal", copyOf, { signal: {} }, "invalid_option"],
    ["an aborted signal", copyOf, { signal: AbortSignal.abort({ code: "stop" }) }, "stop"],
  ])("for %s", async (_, change, options, code) => {
    const { handOff, worker } = handingOff();
    const work = vi.fn();
    await expect(
      runCallbackJob(change(await handOff()), work, { ...worker, ...options }),
    ).rejects.toMatchObject({ code });
    expect(work).not.toHaveBeenCalled();
    expect(endpoint.reports).toEqual([]);
  });

  it("while the store is away", async () => {
    const { handOff, worker, database } = handingOff();
    const completion = await handOff();
    database.away = true;
    await expect(runCallbackJob(completion, crash, worker)).rejects.toMatchObject({
      code: "store_unavailable",
    });
    expect(endpoint.reports).toEqual([]);
  });
});
