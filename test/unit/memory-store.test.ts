import { describe, expect, it, vi } from "vitest";
import { createInMemoryCallbackStores } from "../../src/index.js";
import { fakeTime, setUp } from "../support/receiver.js";

const HOUR = 3_600_000;
const claimOf = (id, fields) => ({
  id,
  owner: "a",
  leaseMs: 1000,
  retainMs: HOUR,
  redeliveryAttempt: 0,
  strictOnceOnly: false,
  ...fields,
});

/** The occurrence store on a clock that the test sets, with short forms of its operations. */
function open(maxRecords) {
  const clock = { now: 0 };
  const { occurrences } = createInMemoryCallbackStores({ now: () => clock.now, maxRecords });
  const [claim, finish, release, renew] = ["claim", "finish", "release", "renew"].map(
    (method) => (id, fields) => occurrences[method](claimOf(id, fields)),
  );
  const run = (id, fields) => {
    expect(claim(id, fields)).toBe("claimed");
    finish(id, fields);
  };
  return { clock, claim, finish, release, renew, run };
}

describe("a lease", () => {
  it("ends on the store's clock", () => {
    const { clock, claim, renew } = open();
    claim("x");
    clock.now = 999;
    expect([claim("x", { owner: "b" }), renew("x")]).toEqual(["busy", true]);
    clock.now = 1998;
    expect(claim("x", { owner: "b" })).toBe("busy");
    clock.now = 1999;
    expect([claim("x", { owner: "b" }), renew("x")]).toEqual(["claimed", false]);
  });

  it("is renewed, released or cleared only by its owner", () => {
    const { claim, finish, release, renew } = open();
    claim("x");
    expect(renew("x", { owner: "b" })).toBe(false);
    release("x", { owner: "b" });
    finish("x", { owner: "b" });
    expect(claim("x", { owner: "b", redeliveryAttempt: 2 })).toBe("busy");
    release("x");
    expect([renew("x"), claim("x", { owner: "b", redeliveryAttempt: 2 })]).toEqual([false, "claimed"]);
  });

  it("that is unknown is neither renewed nor made by a release", () => {
    const { claim, release, renew } = open();
    release("x");
    expect([renew("x"), claim("x")]).toEqual([false, "claimed"]);
  });

  it("that was abandoned is forgotten well below the cap", () => {
    const { clock, claim, renew } = open();
    claim("x");
    clock.now = 1000;
    for (const id of ["a", "b", "c"]) claim(id);
    expect(renew("x")).toBe(false);
  });

  it("is not shortened by a renewal that lands late", () => {
    const { clock, claim, renew } = open();
    claim("x", { leaseMs: HOUR });
    renew("x");
    clock.now = HOUR - 1;
    expect(claim("x", { owner: "b" })).toBe("busy");
  });
});

describe("a finish", () => {
  it("is never erased, lowered or kept for less long", () => {
    const { clock, claim, finish, release } = open();
    finish("x");
    finish("x", { redeliveryAttempt: 5 });
    finish("x", { redeliveryAttempt: 2, retainMs: 1 });
    release("x");
    clock.now = HOUR - 1;
    const answers = [0, 5, 6].map((redeliveryAttempt) => claim("x", { redeliveryAttempt }));
    expect(answers).toEqual(["finished", "finished", "claimed"]);
  });

  it("expires after retainMs, but not under a live lease", () => {
    const { clock, claim, run } = open();
    run("leased");
    run("idle");
    claim("leased", { redeliveryAttempt: 2, leaseMs: 2 * HOUR });
    clock.now = HOUR;
    for (const id of ["a", "b", "c"]) run(id);
    expect([claim("leased"), claim("idle")]).toEqual(["finished", "claimed"]);
  });

  it("outlives the expiry of an earlier finish of its id", () => {
    const { clock, claim, run } = open();
    run("x");
    clock.now = HOUR - 1;
    run("x", { redeliveryAttempt: 2 });
    clock.now = HOUR;
    run("other");
    expect(claim("x")).toBe("finished");
  });

  it("with no claim also outlives the expiry of an earlier one", () => {
    const { clock, claim, finish, run } = open();
    finish("x");
    clock.now = HOUR - 1;
    finish("x", { redeliveryAttempt: 2 });
    clock.now = HOUR;
    run("other");
    expect(claim("x", { redeliveryAttempt: 2 })).toBe("finished");
  });

  it("keeps its own retention among others", () => {
    const { clock, claim, run } = open();
    const retentions = [2000, 1000, 3000];
    for (const retainMs of retentions) run(`id${retainMs}`, { retainMs });
    clock.now = 1000;
    expect(claim("id1000")).toBe("claimed");
    clock.now = 2000;
    expect([claim("id2000"), claim("id3000")]).toEqual(["claimed", "finished"]);
  });

  it("expires in bounded steps, so that no one claim pays for a backlog", () => {
    const { clock, claim, run } = open();
    for (let index = 0; index < 50; index++) run(`id${index}`);
    clock.now = HOUR;
    claim("new");
    // Turning the clock back shows which records are still there.
    clock.now = 0;
    expect([claim("id49"), claim("id0")]).toEqual(["finished", "claimed"]);
  });

  it("needs no timer", () => {
    fakeTime();
    open().run("x");
    expect(vi.getTimerCount()).toBe(0);
  });
});

describe("at the cap", () => {
  it("the oldest non-strict run past the replay window is dropped", () => {
    const { clock, claim, run } = open(3);
    run("strict", { strictOnceOnly: true });
    clock.now = 1;
    run("oldest", { retainMs: Infinity });
    clock.now = 2;
    run("newer");
    clock.now = 700_000;
    run("new");
    expect(["strict", "newer", "new", "oldest"].map((id) => claim(id))).toEqual([
      ...Array(3).fill("finished"),
      "claimed",
    ]);
  });

  it.each([
    ["inside the replay window", 600_000, ({ run }) => run("kept")],
    ["strict", 700_000, ({ run }) => run("kept", { strictOnceOnly: true })],
    [
      "strict, then finished again without",
      700_000,
      ({ finish }) => [finish("kept", { strictOnceOnly: true }), finish("kept")],
    ],
    ["leased", 700_000, ({ claim }) => claim("kept", { leaseMs: HOUR })],
    [
      "finished and leased",
      700_000,
      ({ run, claim }) => [run("kept"), claim("kept", { redeliveryAttempt: 2, leaseMs: HOUR })],
    ],
  ])("a record that is %s is kept, and the new claim refused", (_, now, fill) => {
    const store = open(1);
    fill(store);
    store.clock.now = now;
    expect(() => store.claim("new")).toThrow(
      expect.objectContaining({ code: "store_unavailable", message: expect.stringContaining("maxRecords") }),
    );
    expect(store.claim("kept", { owner: "b" })).not.toBe("claimed");
  });

  it.each([
    ["finished strict runs", "run"],
    ["abandoned leases", "claim"],
  ])("%s that have expired make room by themselves", (_, operation) => {
    const store = open(20);
    for (let step = 0; step < 1000; step++, store.clock.now += 100) {
      store[operation](`id${step}`, { strictOnceOnly: true, retainMs: 500, leaseMs: 500 });
    }
    expect(store.claim("last")).toBe("claimed");
  });

  it("a record that was kept for its lease makes room later", () => {
    const { clock, claim, run } = open(1);
    run("kept");
    claim("kept", { redeliveryAttempt: 2, leaseMs: HOUR });
    clock.now = 700_000;
    expect(() => claim("new")).toThrow("maxRecords");
    clock.now = 3 * HOUR;
    expect(claim("new")).toBe("claimed");
  });

  it("a finished run that is running again counts once, and is not dropped", () => {
    const { clock, claim, release, run } = open(2);
    run("again");
    clock.now = 700_000;
    claim("again", { redeliveryAttempt: 2 });
    expect(claim("new")).toBe("claimed");
    release("again");
    expect(claim("again")).toBe("finished");
  });

  it("an abandoned lease on a finished run makes room", () => {
    const { clock, claim, run } = open(2);
    run("old");
    claim("old", { redeliveryAttempt: 2 });
    clock.now = 700_000;
    expect([claim("a"), claim("b")]).toEqual(["claimed", "claimed"]);
  });

  it("a release makes room at once, however many leases there are", () => {
    const { claim, release } = open(500);
    for (let index = 0; index < 500; index++) claim(`id${index}`);
    for (const index of [400, 250, 100]) {
      release(`id${index}`);
      expect(claim(`new${index}`)).toBe("claimed");
    }
  });

  it("a delivery id past the replay window is dropped", () => {
    let now = 0;
    const { replay } = createInMemoryCallbackStores({ now: () => now, maxRecords: 1 });
    const claim = { id: "old", owner: "a", leaseMs: 1000, retainMs: HOUR };
    replay.finish(claim);
    now = 700_000;
    expect(replay.claim({ ...claim, id: "new" })).toBe("claimed");
  });

  it("a receiver answers 503", async () => {
    const { deliver } = setUp({ stores: createInMemoryCallbackStores({ maxRecords: 1 }) });
    await deliver();
    expect(await deliver({ occurrenceId: "occ_other" })).toBe("503 store_unavailable");
  });
});
