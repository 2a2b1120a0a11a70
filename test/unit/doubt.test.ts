import { describe, expect, it, vi } from "vitest";
import {
  createInMemoryCallbackStores,
  reportCallbackCompletion,
  runCallbackJob,
  settleCallbackRun,
} from "../../src/index.js";
import { copyOf, deferrable, mockCompletionEndpoint } from "../support/completion.js";
import { handingOff } from "../support/hand-off.js";
import { crash, fakeTime, gate, hurry, occurrenceId, redelivery } from "../support/receiver.js";

mockCompletionEndpoint();
const YEAR = 365 * 86_400_000;

/** A strict run that was handed off a year ago, and reported with no stores. */
async function inDoubt(options) {
  const advance = fakeTime();
  const receiver = handingOff({ strictOnceOnly: true, ...options });
  const completion = await receiver.handOff();
  await hurry(reportCallbackCompletion(completion, "succeeded"));
  await advance(YEAR);
  const redeliver = () => receiver.deliver({ ...deferrable(), ...redelivery(2) });
  return { ...receiver, completion, redeliver };
}

describe.each([
  ["shipped stores", () => ({})],
  ["a user's own stores", () => ({ stores: createInMemoryCallbackStores() })],
])("on %s, a run in doubt", (_, options) => {
  it("refuses every redelivery, and holds nothing for it", async () => {
    const { redeliver, handler, stores } = await inDoubt(options());
    expect(await redeliver()).toBe("500 run_in_doubt");
    expect(await redeliver()).toBe("500 run_in_doubt");
    expect(handler).toHaveBeenCalledOnce();
    expect((await stores.inspect(occurrenceId)).state).toBe("in_doubt");
    expect(await stores.running()).toEqual([]);
  });

  it("still runs for an automatic retry", async () => {
    const { deliver } = await inDoubt(options());
    expect(await deliver(deferrable())).toBe("202 pending");
  });

  describe.each([
    [
      "settleCallbackRun",
      ({ stores }, status) => settleCallbackRun(stores, `${occurrenceId}\n`, status, { namespace: "pay" }),
    ],
    [
      "a report",
      ({ stores, completion }, status) => reportCallbackCompletion(completion, status, { stores }),
    ],
    [
      "a job",
      ({ stores, completion }, status) =>
        runCallbackJob(completion, status === "failed" ? crash : () => {}, { stores }),
    ],
  ])("is settled by %s", (_, settle) => {
    it.each([
      ["succeeded", "finished", "200 duplicate_run"],
      ["failed", "unknown", "202 pending"],
    ])("as %s", async (status, state, answer) => {
      const run = await inDoubt({ ...options(), namespace: "pay" });
      await hurry(settle(run, status));
      expect((await run.stores.inspect(occurrenceId, { namespace: "pay" })).state).toBe(state);
      expect(await run.redeliver()).toBe(answer);
    });
  });
});

it("a run that is not strict is never in doubt", async () => {
  const { redeliver } = await inDoubt({ strictOnceOnly: false });
  expect(await redeliver()).toBe("202 pending");
});

it("a redelivery does not run if the store cannot say whether there is doubt", async () => {
  const { redeliver, stores } = await inDoubt({ stores: createInMemoryCallbackStores() });
  stores.occurrences.renew = crash;
  expect(await redeliver()).toBe("503 store_unavailable");
});

it("a hand-off during an outage is marked once the store is back", async () => {
  const advance = fakeTime();
  const { handler, handOff, database, deliver } = handingOff({ strictOnceOnly: true });
  handler.mockImplementationOnce(({ defer }) => defer(void Object.assign(database, { away: true })));
  await hurry(handOff());
  await advance(120_000);
  database.away = false;
  await advance(500);
  expect(await deliver(redelivery(2))).toBe("500 run_in_doubt");
});

it("keeps the mark when its first write times out, and lands late", async () => {
  const advance = fakeTime();
  const { deliver, stores } = handingOff({ strictOnceOnly: true });
  const apply = stores.backend.apply.getMockImplementation();
  const lateReply = gate();
  stores.backend.apply.mockImplementationOnce(apply).mockImplementationOnce(lateReply.work);
  expect(await hurry(deliver(deferrable()))).toBe("202 pending");

  lateReply.open({ answer: "claimed" });
  await advance(YEAR);
  expect(await deliver(redelivery(2))).toBe("500 run_in_doubt");
});

describe("the doubt stands", () => {
  const stateOf = async ({ stores }) => (await stores.inspect(occurrenceId)).state;

  it("after an earlier hand-off reports failed while a later one holds the run", async () => {
    const run = await inDoubt();
    await run.handOff();
    await hurry(reportCallbackCompletion(run.completion, "failed", run.worker));
    await vi.advanceTimersByTimeAsync(YEAR);
    expect(await run.redeliver()).toBe("500 run_in_doubt");
  });

  it("after a later hand-off is cancelled, though a lone one leaves none", async () => {
    const cancel = ({ defer }) => crash(defer());
    const [earlier, lone] = [await inDoubt(), handingOff({ strictOnceOnly: true })];
    for (const { handler, deliver } of [earlier, lone]) {
      handler.mockImplementationOnce(cancel);
      expect(await deliver(deferrable())).toBe("500 handler_failed");
    }
    expect(await stateOf(earlier)).toBe("in_doubt");
    expect(await stateOf(lone)).toBe("unknown");
  });

  it("when a job that took over before the handler returned then dies", async () => {
    const advance = fakeTime();
    const { handler, deliver, worker, stores } = handingOff({ strictOnceOnly: true });
    const { work, started } = gate();
    handler.mockImplementationOnce(({ defer, completion }) => {
      defer();
      runCallbackJob(copyOf(completion), work, worker);
      return started;
    });
    await deliver(deferrable());
    worker.stores.backend.apply.mockImplementation(crash);
    await advance(60_000);
    expect(await stateOf({ stores })).toBe("in_doubt");
  });

  it("in memory stores that are full", async () => {
    const { redeliver, receive, stores } = await inDoubt({
      stores: createInMemoryCallbackStores({ maxRecords: 1 }),
    });
    await receive.drain();
    expect(await stateOf({ stores })).toBe("in_doubt");
    expect(await hurry(redeliver())).not.toBe("202 pending");
  });
});

it("does not run a redelivery whose doubt is settled as succeeded just after its claim", async () => {
  const { redeliver, stores, worker, handler } = await inDoubt();
  const apply = stores.backend.apply.getMockImplementation();
  stores.backend.apply.mockImplementationOnce(async (claim) => {
    const reply = await apply(claim);
    await settleCallbackRun(worker.stores, occurrenceId, "succeeded");
    return reply;
  });
  expect(await redeliver()).toBe("200 duplicate_run");
  expect(handler).toHaveBeenCalledOnce();
  expect(await stores.running()).toEqual([]);
});

describe("settleCallbackRun", () => {
  it("never erases a finish", async () => {
    const { stores, redeliver } = await inDoubt();
    await settleCallbackRun(stores, occurrenceId, "succeeded");
    await settleCallbackRun(stores, occurrenceId, "failed");
    expect(await redeliver()).toBe("200 duplicate_run");
  });

  it.each(["succeeded", "failed"])("rejects %s if the store is away", async (status) => {
    const { stores, database } = await inDoubt();
    database.away = true;
    await expect(settleCallbackRun(stores, occurrenceId, status)).rejects.toThrow("crashed");
  });

  it.each([
    ["occurrenceId", ["pay:occ_1", "failed"]],
    ["status", ["occ_1", "ok"]],
    ["namespace", ["occ_1", "failed", { namespace: "" }]],
  ])("names a bad %s", async (name, rest) => {
    await expect(settleCallbackRun(createInMemoryCallbackStores(), ...rest)).rejects.toThrow(
      `${name} must be`,
    );
  });
});
