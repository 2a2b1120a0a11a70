import fc from "fast-check";
import { describe, expect, it, vi } from "vitest";
import { createInMemoryCallbackStores } from "../../src/index.js";
import { crash, fakeTime, gate, hurry, setUp, sign, stall } from "../support/receiver.js";

describe.each(["replay", "occurrences"])("the %s store", (name) => {
  describe.each([
    ["throws", crash],
    ["rejects", async () => crash()],
    ["stalls", stall],
  ])("that %s", (_, fault) => {
    it("on claim: 503, no run, and the same delivery can come again", async () => {
      fakeTime();
      const { send, stores, handler, events } = setUp();
      stores[name].claim.mockImplementationOnce(fault);
      const signed = await sign();
      expect(await hurry(send(signed))).toBe("503 store_unavailable");
      expect(events[0].error).toBeInstanceOf(Error);
      expect(handler).not.toHaveBeenCalled();
      expect(await send(signed)).toBe("200 handled");
    });

    it("on one finish is asked again", async () => {
      fakeTime();
      const { send, deliver, stores, codes } = setUp({ storeTimeoutMs: 100 });
      stores[name].finish.mockImplementationOnce(fault);
      const signed = await sign();
      await hurry(send(signed));
      await send(signed);
      await deliver();
      expect(codes()).toEqual(["handled", "duplicate_delivery", "duplicate_run"]);
    });

    it("on every finish: 200 with an event, and no release", async () => {
      fakeTime();
      const { deliver, stores, codes } = setUp({ storeTimeoutMs: 100 });
      stores[name].finish.mockImplementation(fault);
      expect(await hurry(deliver())).toBe("200 handled");
      expect(codes()).toEqual(["finish_failed", "handled"]);
      expect(stores[name].release).not.toHaveBeenCalled();
    });

    it("on release: still 500, with an event", async () => {
      fakeTime();
      const { deliver, stores, codes } = setUp({ handler: crash, storeTimeoutMs: 100 });
      stores[name].release.mockImplementation(fault);
      expect(await hurry(deliver())).toBe("500 handler_failed");
      expect(codes()).toEqual(["release_failed", "handler_failed"]);
    });
  });

  it("is awaited when its write is the slower of the two", async () => {
    const { deliver, stores } = setUp();
    const written = vi.fn();
    for (const store of [stores.occurrences, stores.replay]) store.finish.mockResolvedValue(undefined);
    stores[name].finish.mockImplementation(() => new Promise(setImmediate).then(written));
    await deliver();
    expect(written).toHaveBeenCalledOnce();
  });

  it.each([true, undefined, "OK"])("that answers %j to a claim is not believed", async (answer) => {
    const { deliver, stores } = setUp();
    stores[name].claim.mockReturnValueOnce(answer);
    expect(await deliver()).toBe("503 store_unavailable");
  });

  it.each([
    ["lands late", (claim, land) => land.then(claim)],
    ["lands, but whose reply is lost", (claim, land) => claim() && land.then(crash)],
  ])("has a claim released that %s", async (_, slowly) => {
    const advance = fakeTime();
    const stores = createInMemoryCallbackStores();
    const { claim } = stores[name];
    const { send } = setUp({ stores });
    const { work, open } = gate();
    stores[name].claim.mockImplementationOnce((asked) =>
      slowly(() => claim.call(stores[name], asked), work()),
    );
    const signed = await sign();
    expect(await hurry(send(signed))).toBe("503 store_unavailable");
    open();
    await advance(0);
    expect(await send(signed)).toBe("200 handled");
  });
});

it("answers after one timeout, not two, when both stores go down mid-request", async () => {
  const advance = fakeTime();
  const { send, stores, codes } = setUp();
  const { work, started } = gate();
  stores.occurrences.claim.mockImplementation(work);
  stores.replay.release.mockImplementation(stall);
  send(await sign());
  await started;
  await advance(5100);
  expect(codes()).toEqual(["store_unavailable"]);
});

it.each([
  ["200 handled", "finish", () => {}],
  ["500 handler_failed", "release", crash],
  ["200 duplicate_run", "finish", undefined, "finished"],
  ["503 in_progress", "release", undefined, "busy"],
])("awaits every write before %s, in case the host then freezes", async (answer, method, handler, found) => {
  const { deliver, stores } = setUp({ handler });
  const written = vi.fn();
  const slowWrite = () => new Promise(setImmediate).then(written);
  stores.replay[method].mockImplementation(slowWrite);
  stores.occurrences[method].mockImplementation(() => new Promise(setImmediate).then(slowWrite));
  if (found) stores.occurrences.claim.mockReturnValue(found);
  expect(await deliver()).toBe(answer);
  expect(written).toHaveBeenCalledTimes(found ? 1 : 2);
});

it("answers a known duplicate within storeTimeoutMs although the replay store stalls", async () => {
  const advance = fakeTime();
  const { deliver, stores, codes } = setUp();
  await deliver();
  const { work, started } = gate();
  stores.replay.finish.mockImplementation(work);
  deliver();
  await started;
  await advance(5000);
  expect(codes()).toEqual(["handled", "finish_failed", "duplicate_run"]);
});

it("runs nothing and gives no 200 for any result of a claim but the three words", async () => {
  const odd = fc.oneof(
    fc.anything(),
    fc.constantFrom("Claimed", "finished ", ["finished"], new String("claimed")),
  );
  const property = fc.asyncProperty(odd, fc.boolean(), fc.boolean(), async (result, thrown, ofRun) => {
    fc.pre(thrown || !["claimed", "busy", "finished"].includes(result));
    const { deliver, stores, handler } = setUp();
    const give = async () => (thrown ? Promise.reject(result) : result);
    stores[ofRun ? "occurrences" : "replay"].claim.mockImplementation(give);
    expect(await deliver()).toBe("503 store_unavailable");
    expect(handler).not.toHaveBeenCalled();
  });
  await fc.assert(property, { seed: 11, numRuns: 300 });
});

it("gives a failed claim a moment to be released before the 503", async () => {
  fakeTime();
  const { deliver, stores } = setUp();
  const written = vi.fn();
  stores.occurrences.claim.mockImplementation(crash);
  stores.replay.release.mockImplementation(() => new Promise(setImmediate).then(written));
  expect(await deliver()).toBe("503 store_unavailable");
  expect(written).toHaveBeenCalledOnce();
});

it("gives onEvent a store's timeout as store_unavailable", async () => {
  const { deliver, stores, events } = setUp({ storeTimeoutMs: 1 });
  stores.replay.claim.mockImplementation(stall);
  await deliver();
  expect(events[0].error.code).toBe("store_unavailable");
});

it("leaves no timer behind when a store answers in time", async () => {
  fakeTime();
  const { deliver, stores } = setUp();
  stores.replay.claim.mockResolvedValue("claimed");
  expect([await deliver(), vi.getTimerCount()]).toEqual(["200 handled", 0]);
});

it("calls a store's methods on the store, so that it may be a class", async () => {
  const { occurrences } = createInMemoryCallbackStores();
  class Store {
    #calls = [];
    claim(claim) {
      return this.#calls.push("claim") && occurrences.claim(claim);
    }
    finish() {
      this.#calls.push("finish");
    }
    release() {}
    renew() {}
    calls = () => this.#calls;
  }
  const store = new Store();
  await setUp({ occurrences: store }).deliver();
  expect(store.calls()).toEqual(["claim", "finish"]);
});
