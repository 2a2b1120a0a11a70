import { readFileSync } from "node:fs";
import { describe, expect, it, onTestFinished, vi } from "vitest";
import { reportCallbackCompletion } from "../../src/index.js";
import { copyOf, deferrable, mockCompletionEndpoint } from "../support/completion.js";
import { crash, fakeTime, gate, hurry, redelivery, setUp, sign, stall } from "../support/receiver.js";

const endpoint = mockCompletionEndpoint();

/** A receiver whose first delivery has been deferred, to `work` if there is any. */
async function deferred(work, options, fields) {
  const receiver = setUp(options);
  receiver.handler.mockImplementationOnce((delivery) => void delivery.defer(work));
  const signed = await sign({ ...deferrable(), ...fields });
  expect(await receiver.send(signed)).toBe("202 pending");
  const [[delivery]] = receiver.handler.mock.calls;
  return { ...receiver, delivery, replay: () => receiver.send(signed) };
}

describe("defer(work)", () => {
  it("tries its report again when a wrapper around fetch stalls and ignores the signal", async () => {
    const timeout = vi.spyOn(AbortSignal, "timeout").mockReturnValueOnce(AbortSignal.abort());
    const wrapper = vi.spyOn(globalThis, "fetch").mockImplementationOnce(stall);
    onTestFinished(() => {
      timeout.mockRestore();
      wrapper.mockRestore();
    });
    const { receive } = await deferred(() => {});
    await receive.drain();
    expect(endpoint.statuses()).toEqual(["succeeded"]);
  });

  it("answers first, holds both claims, then finishes them and reports", async () => {
    const { work, started, open } = gate();
    const spy = vi.fn(work);
    const { receive, deliver, replay } = await deferred(spy);
    expect(spy).not.toHaveBeenCalled();
    await started;
    expect([await replay(), await deliver()]).toEqual(["503 in_progress", "503 in_progress"]);
    expect(endpoint.reports).toEqual([]);

    open();
    await receive.drain();
    expect(endpoint.statuses()).toEqual(["succeeded"]);
    expect([await replay(), await deliver()]).toEqual(["200 duplicate_delivery", "200 duplicate_run"]);
  });

  it("that throws is reported as failed, and can run again", async () => {
    const onHandlerError = vi.fn();
    const { receive, replay, codes, delivery } = await deferred(crash, { onHandlerError });
    await receive.drain();
    expect([endpoint.statuses(), codes()]).toEqual([["failed"], ["deferred", "deferred_failed"]]);
    expect(onHandlerError.mock.calls).toEqual([[new Error("crashed on purpose"), delivery]]);
    expect(await replay()).toBe("200 handled");
  });

  it("stays finished when its report is refused", async () => {
    endpoint.answers.push(401);
    const { receive, deliver, codes } = await deferred(() => {});
    await receive.drain();
    await deliver();
    expect(codes()).toEqual(["deferred", "report_failed", "duplicate_run"]);
  });

  it.each([
    ["the deadline", 1000, 120_000],
    ["maxRunMs", 120_000, 1000],
  ])("keeps its lease until %s, if that is later", async (_, maxRunMs, deadlineMs) => {
    const advance = fakeTime();
    const { work, open } = gate();
    const { receive, deliver, delivery } = await deferred(work, { maxRunMs }, deferrable(deadlineMs));
    await advance(119_999);
    expect([await deliver(), delivery.signal.aborted]).toEqual(["503 in_progress", false]);
    await advance(1);
    expect(delivery.signal.aborted).toBe(true);
    open();
    await hurry(receive.drain());
    expect(endpoint.statuses()).toEqual(["failed"]);
  });

  it("is covered by waitUntil, report included", async () => {
    const waitUntil = vi.fn();
    const { send } = setUp({ handler: (delivery) => delivery.defer(() => {}) });
    await send({ ...(await sign(deferrable())), waitUntil });
    await Promise.all(waitUntil.mock.calls.flat());
    expect(endpoint.statuses()).toEqual(["succeeded"]);
  });

  it("that reports by itself is not contradicted", async () => {
    const run = await deferred(() => reportCallbackCompletion(run.delivery.completion, "failed"));
    await run.receive.drain();
    expect([endpoint.statuses(), await run.deliver()]).toEqual([["failed"], "200 handled"]);
  });

  it("is cancelled by a later throw", async () => {
    const work = vi.fn();
    const { receive, deliver, handler } = setUp();
    handler.mockImplementationOnce((delivery) => crash(delivery.defer(work)));
    expect(await deliver(deferrable())).toBe("500 handler_failed");
    await receive.drain();
    expect([work.mock.calls, endpoint.reports, await deliver()]).toEqual([[], [], "200 handled"]);
  });
});

describe("defer()", () => {
  describe.each([
    ["delivery.completion", ({ delivery }) => [delivery.completion]],
    ["the envelope's completion", ({ delivery }) => [delivery.envelope.completion]],
    ["a copy and the stores", ({ delivery, stores }) => [copyOf(delivery.completion), { stores }]],
  ])("reported through %s", (_, route) => {
    it.each([
      ["succeeded", "200 duplicate_delivery", "200 duplicate_run"],
      ["failed", "200 handled", "200 handled"],
    ])("as %s settles both claims", async (status, ...expected) => {
      for (const [index, again] of ["replay", "deliver"].entries()) {
        const run = await deferred(undefined, { namespace: "jobs" }, redelivery(2));
        const [completion, options] = route(run);
        await reportCallbackCompletion(completion, status, options);
        expect(await run[again](redelivery(2))).toBe(expected[index]);
      }
      expect(endpoint.statuses()).toEqual([status, status]);
    });
  });

  it.each([
    [false, 30_000],
    [true, 60_000],
  ])(
    "with strictOnceOnly %s holds the lease for %i ms more, and records nothing",
    async (strictOnceOnly, ms) => {
      const advance = fakeTime();
      const { deliver, handler } = setUp({ strictOnceOnly });
      handler.mockImplementationOnce((delivery) => advance(5000).then(() => delivery.defer()));
      expect(await deliver(deferrable(65_000))).toBe("202 pending");
      await advance(ms - 1);
      expect(await deliver()).toBe("503 in_progress");
      await advance(1);
      expect(await deliver()).toBe("200 handled");
    },
  );

  it.each([5000, Infinity])(
    "is remembered for a retainMs of %d when a clone reports it",
    async (retainMs) => {
      const { delivery, stores } = await deferred(undefined, { retainMs });
      await reportCallbackCompletion(structuredClone(delivery.completion), "succeeded", { stores });
      expect(stores.occurrences.finish.mock.calls).toMatchObject([[{ retainMs }]]);
    },
  );

  it("is reported only once a slow store has the record", async () => {
    const advance = fakeTime();
    const { delivery, stores } = await deferred();
    const write = gate();
    stores.occurrences.finish.mockImplementation(write.work);
    const fetch = vi.fn(async () => new Response());
    const reporting = reportCallbackCompletion(delivery.completion, "succeeded", { fetch });
    await advance(999);
    expect(fetch).not.toHaveBeenCalled();
    write.open();
    await reporting;
    expect(fetch).toHaveBeenCalledOnce();
  });

  it("is only reported by a copy with no stores", async () => {
    const { delivery, deliver } = await deferred();
    await reportCallbackCompletion(copyOf(delivery.completion), "succeeded");
    expect([endpoint.statuses(), await deliver()]).toEqual([["succeeded"], "503 in_progress"]);
  });

  it.each([
    ["fails", crash],
    ["stalls", stall],
  ])("is reported although the store %s and the deadline has passed", async (_, fault) => {
    fakeTime();
    const { delivery, stores } = await deferred(undefined, {}, deferrable(-1));
    stores.occurrences.finish.mockImplementation(fault);
    const onEvent = vi.fn();
    await hurry(reportCallbackCompletion(copyOf(delivery.completion), "succeeded", { stores, onEvent }));
    expect(endpoint.statuses()).toEqual(["succeeded"]);
    expect(onEvent.mock.calls).toMatchObject([[{ code: "finish_failed" }]]);
  });
});

it("never answers 200 for a handler that reported failed and returned", async () => {
  const { deliver } = setUp({ handler: ({ completion }) => reportCallbackCompletion(completion, "failed") });
  expect([await deliver(deferrable()), await deliver(deferrable())]).toEqual(
    Array(2).fill("500 handler_failed"),
  );
});

describe("a report from the handler settles the run", () => {
  it.each([false, true])(
    "so after failed, defer(work) does not start (awaited: %s)",
    async (awaitDeferred) => {
      const work = vi.fn();
      const { send, receive } = setUp({
        async handler(delivery) {
          delivery.defer(work);
          await reportCallbackCompletion(delivery.completion, "failed");
        },
      });
      expect(await send({ ...(await sign(deferrable())), awaitDeferred })).toBe("500 handler_failed");
      await receive.drain();
      expect(work).not.toHaveBeenCalled();
      expect(endpoint.statuses()).toEqual(["failed"]);
    },
  );

  it("so after succeeded, a throw still gets 200", async () => {
    const { deliver } = setUp({
      handler: ({ completion }) => reportCallbackCompletion(completion, "succeeded").then(crash),
    });
    expect(await deliver(deferrable())).toBe("200 handled");
    expect(await deliver()).toBe("200 duplicate_run");
  });

  it("so after succeeded, Greatwait is never told failed", async () => {
    const { delivery } = await deferred();
    await reportCallbackCompletion(delivery.completion, "succeeded");
    await reportCallbackCompletion(delivery.completion, "failed");
    expect(endpoint.statuses()).toEqual(["succeeded", "succeeded"]);
  });

  it("but work that finishes after a failure is still recorded", async () => {
    const { delivery, deliver } = await deferred();
    await reportCallbackCompletion(delivery.completion, "failed");
    await reportCallbackCompletion(delivery.completion, "succeeded");
    expect(await deliver()).toBe("200 duplicate_run");
  });
});

it("awaits defer(work) if the host's waitUntil throws", async () => {
  const work = vi.fn();
  const { send } = setUp({ handler: (delivery) => delivery.defer(work) });
  expect(await send({ ...(await sign(deferrable())), waitUntil: crash })).toBe("200 handled");
  expect(work).toHaveBeenCalledOnce();
});

describe("defer throws", () => {
  const { completion } = deferrable();

  it.each([
    ["when called twice", completion, (delivery) => delivery.defer(delivery.defer())],
    ["when given a promise", completion, (delivery) => delivery.defer(Promise.resolve())],
    ["when given null", completion, (delivery) => delivery.defer(null)],
    ["with no completion", undefined, (delivery) => delivery.defer()],
    ["with no token", { ...completion, token: "" }, (delivery) => delivery.defer()],
    ["with a plain HTTP url", { ...completion, url: "http://greatwait.example/" }, ({ defer }) => defer()],
  ])("%s", async (_, completion, handler) => {
    const { deliver, events } = setUp({ handler });
    expect(await deliver({ completion })).toBe("500 handler_failed");
    expect(events[0].error.code).toBe("invalid_defer");
  });

  it("after the handler ended", async () => {
    const { deliver, handler } = setUp();
    await deliver({ completion });
    expect(handler.mock.calls[0][0].defer).toThrow(expect.objectContaining({ code: "invalid_defer" }));
  });
});

describe("a stored completion of version 1", () => {
  const stored = JSON.parse(readFileSync(new URL("../fixtures/completion-v1.json", import.meta.url), "utf8"));
  const options = { namespace: "billing", strictOnceOnly: true };
  const fields = { ...redelivery(3), deliveryId: "dlv_stored0001" };

  it("is what is written today", async () => {
    const { claims, ...completion } = stored;
    const { delivery } = await deferred(undefined, options, { ...fields, completion });
    expect(copyOf(delivery.completion)).toEqual({
      ...stored,
      claims: { ...claims, owner: expect.any(String) },
    });
  });

  it("finishes its claims, for ever", async () => {
    const { stores, deliver } = setUp(options);
    await reportCallbackCompletion(stored, "succeeded", { stores });
    expect([await deliver(fields), await deliver()]).toEqual(["200 duplicate_delivery", "200 duplicate_run"]);
    expect(stores.occurrences.finish.mock.calls).toMatchObject([
      [{ retainMs: Infinity, redeliveryAttempt: 3 }],
    ]);
  });

  it.each([
    { version: 2 },
    { run: "" },
    { run: "\0occ_1" },
    { delivery: "dlv_1\0" },
    { owner: 7 },
    { redeliveryAttempt: "3" },
    { strictOnceOnly: "false" },
    { retainMs: undefined },
    { retainMs: 0 },
    { retainMs: 1.5 },
  ])("changed by %o is reported, touches no store, and throws", async (change) => {
    const { stores, storeCalls } = setUp();
    const changed = { ...stored, claims: { ...stored.claims, ...change } };
    const reporting = reportCallbackCompletion(changed, "succeeded", { stores });
    await expect(reporting).rejects.toMatchObject({ code: "invalid_completion" });
    expect([endpoint.statuses(), storeCalls()]).toEqual([["succeeded"], 0]);
  });
});
