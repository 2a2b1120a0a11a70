import { describe, expect, it, vi } from "vitest";
import { createCallbackStores } from "../../src/stores/record/index.js";
import { checkCallbackStores } from "../../src/testing/index.js";
import { fakeTime, hurry, occurrenceId, setUp, sign } from "../support/receiver.js";

/** A database in a map. Its two functions are spies. */
function database() {
  const texts = new Map();
  return {
    texts,
    read: vi.fn(async (key) => texts.get(key)),
    swap: vi.fn(async (key, expected, next) => {
      if (texts.get(key) !== expected) return false;
      texts.set(key, next);
      return true;
    }),
  };
}

const claimOn = (id, fields) => ({
  id,
  owner: crypto.randomUUID(),
  leaseMs: 30_000,
  retainMs: 60_000,
  redeliveryAttempt: 0,
  strictOnceOnly: false,
  ...fields,
});

const conformance = (stores) => checkCallbackStores(stores, { leaseMs: 300 });

describe("createCallbackStores", () => {
  it("passes the conformance suite, even if every swap is sent twice", async () => {
    const { read, swap } = database();
    const resending = (...args) => swap(...args).then(() => swap(...args));
    fakeTime();
    await expect(
      hurry(conformance(createCallbackStores({ read, swap: resending }))),
    ).resolves.not.toHaveLength(0);
  });

  it("takes four swaps and no read for a new callback, the last two at once", async () => {
    const { read, swap } = database();
    const steps = [];
    const logged = (...args) => {
      steps.push("sent");
      return swap(...args).finally(() => steps.push("answered"));
    };
    const { deliver } = setUp({ stores: createCallbackStores({ read, swap: logged }) });
    expect(await deliver()).toBe("200 handled");
    expect(steps.join(" ")).toBe("sent answered sent answered sent sent answered answered");
    expect(read).not.toHaveBeenCalled();
  });

  it("takes a swap and a read for a replay", async () => {
    const { read, swap } = database();
    const { send } = setUp({ stores: createCallbackStores({ read, swap }) });
    const request = await sign();
    await send(request);
    swap.mockClear();
    expect(await send(request)).toBe("200 duplicate_delivery");
    expect([swap.mock.calls.length, read.mock.calls.length]).toEqual([1, 1]);
  });

  it("takes three swaps and a read, one after another, for a retry of finished work", async () => {
    const { read, swap } = database();
    const steps = [];
    const logged =
      (name, call) =>
      (...args) => {
        steps.push(name);
        return call(...args).finally(() => steps.push("answered"));
      };
    const stores = createCallbackStores({ read: logged("read", read), swap: logged("swap", swap) });
    const { deliver } = setUp({ stores });
    await deliver();
    steps.length = 0;
    expect(await deliver()).toBe("200 duplicate_run");
    expect(steps.join(" ")).toBe("swap answered swap answered read answered swap answered");
  });

  it("never answers from what it remembers", async () => {
    const shared = database();
    const [here, there] = [createCallbackStores(shared), createCallbackStores(shared)];
    const holder = claimOn("occ_a");
    await here.occurrences.claim(holder);
    await there.occurrences.release(holder);
    expect(await here.occurrences.claim(claimOn("occ_a"))).toBe("claimed");
  });

  it("remembers only the latest 10,000 leases", async () => {
    const { read, swap } = database();
    const { occurrences } = createCallbackStores({ read, swap });
    const claims = Array.from({ length: 10_001 }, (_, index) => claimOn(`occ_${index}`));
    for (const claim of claims) await occurrences.claim(claim);
    expect(await occurrences.renew(claims[1])).toBe(true);
    expect(read).not.toHaveBeenCalled();
    expect(await occurrences.renew(claims[0])).toBe(true);
    expect(read).toHaveBeenCalledOnce();
  });

  it("gives up within a second on a swap that is always refused", async () => {
    const advance = fakeTime();
    const swap = vi.fn(() => false);
    const { occurrences } = createCallbackStores({ read: () => undefined, swap });
    const failure = occurrences.claim(claimOn("occ_a")).catch((error) => error);
    await advance(1000);
    expect(await failure).toMatchObject({ code: "store_unavailable" });
    expect(swap).toHaveBeenCalledTimes(20);
  });

  it("lets the database delete a record five minutes after it expires, and never at once", async () => {
    fakeTime();
    const { read, swap } = database();
    const { occurrences } = createCallbackStores({ read, swap });
    const [released, finished] = [claimOn("occ_a"), claimOn("occ_b")];
    await occurrences.claim(released);
    await occurrences.release(released);
    await occurrences.finish(finished);
    const lifetimes = swap.mock.calls.map(([, , , expiresAtMs]) => expiresAtMs - Date.now());
    expect(lifetimes).toEqual([330_000, 300_000, 360_000]);
  });

  it("can inspect, and cannot list", async () => {
    const stores = createCallbackStores(database());
    await setUp({ stores }).deliver();
    expect(await stores.inspect(occurrenceId)).toMatchObject({ state: "finished" });
    expect(stores).not.toHaveProperty("running");
  });

  it.each([
    ["a count from swap", { swap: () => 1 }, "swap must give true or false, but gave number"],
    ["a row from read", { read: () => ({}) }, "read must give a string or undefined, but gave Object"],
    ["another program's text", { read: () => "hello" }, "text that swap did not write"],
  ])("names the fault in %s", async (_, functions, message) => {
    const { occurrences } = createCallbackStores({ read: () => null, swap: () => false, ...functions });
    await expect(occurrences.claim(claimOn("occ_a"))).rejects.toThrow(message);
  });

  it("refuses options that are not functions", () => {
    expect(() => createCallbackStores()).toThrow("read must be a function");
    expect(() => createCallbackStores({ read() {} })).toThrow("swap must be a function");
  });
});
