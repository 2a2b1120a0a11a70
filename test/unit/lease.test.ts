import { describe, expect, it, onTestFinished, vi } from "vitest";
import { createInMemoryCallbackStores } from "../../src/index.js";
import { createDatabase } from "../support/backend.js";
import { deferrable, mockCompletionEndpoint } from "../support/completion.js";
import { crash, fakeTime, gate, hurry, setUp, sign, stall, startRun } from "../support/receiver.js";

const endpoint = mockCompletionEndpoint();

/** A running handler under fake time. `freeze` lets time pass with no timer firing, as in a paused process. */
async function running(options, fields) {
  const advance = fakeTime();
  const receiver = setUp(options);
  const renew = vi.spyOn(receiver.stores.occurrences, "renew");
  const freeze = (ms) => vi.setSystemTime(Date.now() + ms);
  return { ...receiver, ...(await startRun(receiver, fields)), advance, freeze, renew };
}

it("is renewed while the handler outlives it, and no longer", async () => {
  const run = await running();
  await run.advance(300_000);
  expect(await run.deliver()).toBe("503 in_progress");
  expect(run.delivery.signal.aborted).toBe(false);
  run.open();
  expect(await run.answer).toBe("200 handled");
  expect(run.handler).toHaveBeenCalledOnce();
  expect(vi.getTimerCount()).toBe(0);
});

it.each([
  ["errors", crash],
  ["stalls", stall],
])("survives a renewal that %s", async (_, fault) => {
  const run = await running();
  run.renew.mockImplementationOnce(fault);
  await run.advance(60_000);
  expect(await run.deliver()).toBe("503 in_progress");
  expect(run.codes()).toEqual(["renew_failed", "in_progress"]);
  expect(run.delivery.signal.aborted).toBe(false);
});

it("counts as lost once it has run out with every renewal failing", async () => {
  const run = await running();
  run.renew.mockImplementation(crash);
  await run.advance(29_999);
  expect(run.delivery.signal.aborted).toBe(false);
  await run.advance(1);
  expect(run.delivery.signal.reason.code).toBe("lease_lost");
});

it("is said to be lost only once, and is still renewed in case nobody took over", async () => {
  const run = await running();
  run.renew.mockImplementation(crash);
  await run.advance(50_000);
  expect(run.codes().filter((code) => code === "lease_lost")).toHaveLength(1);
  run.renew.mockClear();
  await run.advance(20_000);
  expect(run.renew).toHaveBeenCalledTimes(20);
});

it("is lost as soon as the store refuses to renew it", async () => {
  const run = await running();
  run.renew.mockReturnValue(false);
  await run.advance(10_000);
  expect(run.delivery.signal.reason.code).toBe("lease_lost");
});

describe("after an outage that outlasts it", () => {
  async function afterOutage() {
    const advance = fakeTime();
    const database = createDatabase();
    const receiver = setUp({ stores: database.connect() });
    await startRun(receiver);
    database.away = true;
    await advance(60_000);
    database.away = false;
    return { ...receiver, advance, other: setUp({ stores: database.connect() }) };
  }

  it("a retry that reaches the same process first does not run beside the work", async () => {
    const { deliver, handler } = await afterOutage();
    expect(await deliver()).toBe("503 in_progress");
    expect(handler).toHaveBeenCalledOnce();
  });

  it("it is taken back within a second, although the store has swept it", async () => {
    const { stores, advance, other } = await afterOutage();
    const [[claim]] = stores.backend.apply.mock.calls;
    await stores.backend.apply({ ...claim, operation: "release" });
    await advance(1000);
    expect(await other.deliver()).toBe("503 in_progress");
  });
});

it("is not said to be lost when a renewal is refused after the run has ended", async () => {
  const run = await running();
  const renewal = gate();
  run.renew.mockImplementation(renewal.work);
  await run.advance(10_000);
  run.open();
  await run.answer;
  renewal.open(false);
  await run.advance(0);
  expect(run.codes()).toEqual(["handled"]);
});

it("works where timers are plain numbers, as on the web", async () => {
  const advance = fakeTime();
  const start = setTimeout;
  const timers = vi.spyOn(globalThis, "setTimeout").mockImplementation((...args) => Number(start(...args)));
  try {
    expect(await setUp({ handler: () => advance(60_000) }).deliver()).toBe("200 handled");
  } finally {
    timers.mockRestore();
  }
});

it("has no timer that keeps the process alive", async () => {
  const timers = vi.spyOn(globalThis, "setTimeout");
  onTestFinished(() => timers.mockRestore());
  const run = await startRun(setUp({ leaseMs: 3_000_000 }));
  const renewal = timers.mock.calls.findIndex(([, delay]) => delay > 800_000);
  expect(timers.mock.results[renewal].value.hasRef()).toBe(false);
  run.open();
  await run.answer;
});

it("survives a store that is away for 12 s of a 35 s handler", async () => {
  const run = await running();
  const { signal } = run.delivery;
  await run.advance(9000);
  run.renew.mockImplementation(crash);
  await run.advance(12_000);
  run.renew.mockReset();
  await run.advance(14_000);
  run.open();
  expect(await run.answer).toBe("200 handled");
  expect(signal.aborted).toBe(false);
  expect(run.codes()).toEqual(["renew_failed", "handled"]);
});

it("is lost on time although a stalled renewal has a longer timeout", async () => {
  const run = await running({ leaseMs: 900 });
  run.renew.mockImplementation(stall);
  await run.advance(899);
  expect(run.delivery.signal.aborted).toBe(false);
  await run.advance(1);
  expect(run.delivery.signal.aborted).toBe(true);
});

it.each([1, "OK", undefined])("is not extended by a renewal that gives %j", async (result) => {
  const run = await running();
  run.renew.mockReturnValue(result);
  await run.advance(30_000);
  expect(run.codes()).toEqual(["renew_failed", "lease_lost"]);
});

describe("starts when the claim is sent", () => {
  function withSlowClaim(delayMs, options) {
    fakeTime();
    const stores = createInMemoryCallbackStores();
    const { claim } = stores.occurrences;
    const receiver = setUp({ stores, leaseMs: 1000, ...options });
    stores.occurrences.claim.mockImplementationOnce(async (asked) => {
      const answer = claim(asked);
      await new Promise((resolve) => setTimeout(resolve, delayMs));
      return answer;
    });
    return receiver;
  }

  it("so work does not start after a reply that took the whole lease", async () => {
    const { deliver, handler } = withSlowClaim(1000);
    expect(await hurry(deliver())).toBe("503 store_unavailable");
    expect(handler).not.toHaveBeenCalled();
    expect(await deliver()).toBe("200 handled");
  });

  it("so it is renewed at once after a reply that took most of it", async () => {
    const receiver = withSlowClaim(900);
    await hurry(startRun(receiver));
    await vi.advanceTimersByTimeAsync(200);
    expect(await receiver.deliver()).toBe("503 in_progress");
  });
});

describe("with handlers that block the event loop", () => {
  function block(ms) {
    Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, ms);
  }

  it.each([false, true])("defer(work) runs if nobody took over (awaited: %s)", async (awaitDeferred) => {
    const work = vi.fn();
    const { send, receive, codes } = setUp({
      leaseMs: 500,
      handler(delivery) {
        block(600);
        delivery.defer(work);
      },
    });
    await send({ ...(await sign(deferrable())), awaitDeferred });
    await receive.drain();
    expect(work).toHaveBeenCalledOnce();
    expect(codes()).not.toContain("lease_lost");
  });

  it("a lease that is over half gone is renewed before more work starts", async () => {
    const stores = createDatabase().connect();
    let sentBeforeWork = [];
    const { send } = setUp({
      stores,
      leaseMs: 1000,
      handler(delivery) {
        block(550);
        delivery.defer(() => (sentBeforeWork = stores.operations()));
      },
    });
    await send({ ...(await sign(deferrable())), awaitDeferred: true });
    expect(sentBeforeWork).toContain("renew");
  });

  it("each finish is sent before the next handler starts", async () => {
    const stores = createDatabase().connect();
    const finishesAtStart = [];
    const { send } = setUp({
      stores,
      handler() {
        finishesAtStart.push(stores.operations().filter((operation) => operation === "finish").length);
        block(30);
      },
    });
    const burst = await Promise.all([0, 1, 2, 3, 4].map((index) => sign({ occurrenceId: `occ_${index}` })));
    await Promise.all(burst.map(send));
    expect(finishesAtStart).toEqual([0, 1, 2, 3, 4]);
  });
});

describe("when worker A has lost it", () => {
  it("and B finishes, A's throw leaves B's record", async () => {
    const a = await running();
    a.freeze(30_000);
    expect(await a.deliver()).toBe("200 handled");
    a.fail(new Error("late"));
    expect(await a.answer).toBe("500 handler_failed");
    expect(await a.deliver()).toBe("200 duplicate_run");
  });

  it("A's signal aborts, and A's throw leaves B's lease", async () => {
    const a = await running();
    const { signal } = a.delivery;
    a.freeze(30_000);
    await startRun(a);
    await a.advance(10_000);
    expect([signal.reason.code, a.codes()]).toEqual(["lease_lost", ["lease_lost"]]);
    a.fail(signal.reason);
    await a.answer;
    expect(await a.deliver()).toBe("503 in_progress");
  });

  it("A's finish is recorded all the same, if A never took the signal", async () => {
    const a = await running();
    a.freeze(30_000);
    await startRun(a);
    await a.advance(10_000);
    a.open();
    expect([await a.answer, await a.deliver()]).toEqual(["200 handled", "200 duplicate_run"]);
  });

  it("A does not start its deferred work", async () => {
    const a = await running({}, deferrable());
    a.freeze(30_000);
    await a.deliver();
    await a.advance(10_000);
    const work = vi.fn();
    a.delivery.defer(work);
    a.open();
    await hurry(a.receive.drain());
    expect([work.mock.calls, endpoint.statuses()]).toEqual([[], ["failed"]]);
  });

  it("during a slow schema, A does not start its handler", async () => {
    const advance = fakeTime();
    const { work: validate, started, open } = gate();
    const a = setUp({ schema: { "~standard": { validate } } });
    const answer = a.deliver();
    await started;
    vi.setSystemTime(Date.now() + 30_000);
    await setUp({ stores: a.stores }).deliver();
    await advance(10_000);
    open({ value: 1 });
    expect(await answer).toBe("500 handler_failed");
    expect(a.handler).not.toHaveBeenCalled();
  });
});

describe("at maxRunMs", () => {
  it("the signal aborts and renewal ends, so that a retry can run", async () => {
    const run = await running();
    const { signal } = run.delivery;
    await run.advance(15 * 60_000 - 1);
    expect(signal.aborted).toBe(false);
    await run.advance(1);
    expect([signal.reason.code, run.codes()]).toEqual(["run_timed_out", ["run_timed_out"]]);
    await run.advance(30_000);
    expect(await run.deliver()).toBe("200 handled");
  });

  it.each([
    [true, "500 handler_failed", "200 handled"],
    [false, "200 handled", "200 duplicate_run"],
  ])("a late return (took the signal: %s) gets %s", async (took, answer, retry) => {
    const run = await running({ maxRunMs: 1000 });
    if (took) run.delivery.signal.throwIfAborted();
    await run.advance(1000);
    run.open();
    expect([await run.answer, await run.deliver()]).toEqual([answer, retry]);
  });

  it("there is no last renewal, and a signal taken later has already aborted", async () => {
    const run = await running({ maxRunMs: 15_000 });
    await run.advance(60_000);
    expect(run.renew).toHaveBeenCalledOnce();
    expect([run.delivery.signal.reason.code, run.codes()]).toEqual(["run_timed_out", ["run_timed_out"]]);
  });

  it("a strict run keeps its lease, and raises one event after 15 minutes", async () => {
    const run = await running({ strictOnceOnly: true, leaseMs: 600_000 });
    await run.advance(15 * 60_000 - 1);
    expect(run.codes()).toEqual([]);
    await run.advance(3_600_000);
    expect(run.codes()).toEqual(["run_stuck"]);
    expect(run.delivery.signal.aborted).toBe(false);
    expect(await run.deliver()).toBe("503 in_progress");
  });
});
