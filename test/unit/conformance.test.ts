import { describe, expect, it } from "vitest";
import { createInMemoryCallbackStores } from "../../src/index.js";
import { checkCallbackStores } from "../../src/testing/index.js";

/** A plain store that is right unless it is given a flaw. */
function storeWith(flaw, now) {
  const records = new Map();
  const keyOf = (id) => (flaw === "ids compared without case" ? id.toLowerCase() : id);

  const operation = (change) => async (claim) => {
    const record = { mark: 0, leaseUntil: 0, keepUntil: 0, ...records.get(keyOf(claim.id)) };
    if (flaw === "read, then write") await Promise.resolve();
    const expired = Math.max(record.leaseUntil, record.keepUntil) <= now();
    if (expired) Object.assign(record, { automatic: false, mark: 0 });
    const result = change(record, { redeliveryAttempt: 0, ...claim });
    records.set(keyOf(claim.id), record);
    return result;
  };
  const free = (record) => Object.assign(record, { owner: undefined, leaseUntil: 0 });
  const atMost = (a, b) => (flaw === "a mark that compares as text" ? `${a}` <= `${b}` : a <= b);

  return {
    claim: operation((record, { owner, leaseMs, redeliveryAttempt, strictOnceOnly }) => {
      const busy = record.leaseUntil > now();
      if (busy && flaw === "busy before finished") return "busy";
      if (strictOnceOnly && flaw !== "strict mode ignored" && (record.automatic || record.mark))
        return "finished";
      if (redeliveryAttempt ? atMost(redeliveryAttempt, record.mark) : record.automatic) return "finished";
      if (busy) return "busy";
      Object.assign(record, { owner, leaseUntil: now() + leaseMs });
      return "claimed";
    }),
    renew: operation((record, { owner, leaseMs }) => {
      if (record.owner !== owner && flaw !== "renewal without an owner check") return false;
      record.leaseUntil = now() + leaseMs;
      return true;
    }),
    finish: operation((record, { owner, retainMs, redeliveryAttempt }) => {
      if (!redeliveryAttempt) record.automatic = true;
      else if (flaw === "a mark that can go down" || !atMost(redeliveryAttempt, record.mark))
        record.mark = redeliveryAttempt;
      if (flaw === "a finish that shortens retention") record.keepUntil = 0;
      if (flaw === "a redelivery that shortens retention" && redeliveryAttempt) record.keepUntil = 0;
      if (flaw !== "a second finish that is ignored" || !record.keepUntil)
        record.keepUntil = Math.max(record.keepUntil, now() + retainMs);
      if (record.owner === owner) free(record);
    }),
    release: operation((record, { owner }) => {
      if (record.owner !== owner && flaw !== "release without an owner check") return;
      if (flaw === "a release that erases a finished run")
        Object.assign(record, { automatic: false, mark: 0 });
      free(record);
    }),
  };
}

function checkOnVirtualClock(create) {
  let time = 1_000_000;
  return checkCallbackStores(() => create(() => time), { advanceClock: (ms) => (time += ms) });
}

const checkWith = (flaw) =>
  checkOnVirtualClock((now) => ({ occurrences: storeWith(flaw, now), replay: storeWith(flaw, now) }));

describe("checkCallbackStores", () => {
  it("passes the memory stores, and an independent right one", async () => {
    const names = await checkOnVirtualClock((now) => createInMemoryCallbackStores({ now }));
    expect(names).toContain("replay: only the owner can release");
    expect(await checkWith("none")).toEqual(names);
  });

  it.each([
    ["read, then write", "one of many simultaneous claims wins"],
    ["release without an owner check", "only the owner can release"],
    ["a mark that can go down", "the redelivery mark never goes down"],
    ["a mark that compares as text", "the redelivery mark compares as a number"],
    ["a release that erases a finished run", "a release never erases a finish"],
    ["ids compared without case", "ids are compared exactly"],
    ["busy before finished", "a finish is recorded after a lost lease, and comes before busy"],
    ["strict mode ignored", "under strictOnceOnly any finished run counts"],
    ["renewal without an owner check", "only the owner can renew"],
    ["a finish that shortens retention", "a finish never shortens retention"],
    ["a redelivery that shortens retention", "a redelivery with a shorter retention"],
    ["a second finish that is ignored", "a second finish may lengthen retention"],
  ])("fails %s", async (flaw, check) => {
    await expect(checkWith(flaw)).rejects.toMatchObject({
      code: "store_check_failed",
      message: expect.stringContaining(`- occurrences: ${check}`),
    });
  });

  it("fails stores that mix deliveries with occurrences", async () => {
    const mixed = (now) => {
      const store = storeWith("none", now);
      return { occurrences: store, replay: store };
    };
    await expect(checkOnVirtualClock(mixed)).rejects.toThrow(/failed 1 of \d+ checks:\n- both: /);
  });

  it("names a method that is missing", async () => {
    const { replay } = createInMemoryCallbackStores();
    await expect(checkCallbackStores({ replay, occurrences: { ...replay, renew: 1 } })).rejects.toThrow(
      "occurrences.renew",
    );
  });
});
