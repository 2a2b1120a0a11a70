import { describe, expect, it, vi } from "vitest";
import { permanentFailure, reportCallbackCompletion, runCallbackJob } from "../../src/index.js";
import { createDatabase } from "../support/backend.js";
import { copyOf, deferrable, mockCompletionEndpoint } from "../support/completion.js";
import { crash, fakeTime, gate, redelivery, setUp, startRun } from "../support/receiver.js";

const endpoint = mockCompletionEndpoint();

function receiverWith(work, options) {
  const database = createDatabase();
  const stores = database.connect();
  const receiver = setUp({ stores, ...options });
  receiver.handler.mockImplementationOnce((delivery) => work(delivery, stores, database));
  return receiver;
}

const commit = (run, stores) => stores.finishInTransaction(run)();
const rollBack = (run, stores) => void stores.finishInTransaction(run);
const commitThenThrow = (run, stores) => crash(commit(run, stores));

describe.each([
  ["commits", commit, true],
  ["commits, and then the work throws", commitThenThrow, true],
  ["rolls back in silence", rollBack, false],
])("a transaction that %s", (_, transact, succeeded) => {
  const report = succeeded ? "succeeded" : "failed";
  const retry = succeeded ? "200 duplicate_run" : "200 handled";

  it.each([
    ["the delivery", (delivery) => delivery],
    ["its completion", (delivery) => delivery.completion],
    ["a copy of its completion", (delivery) => copyOf(delivery.completion)],
    ["an object with its signal", ({ signal }) => ({ signal })],
  ])("decides the answer, given %s", async (_, reference) => {
    const { deliver } = receiverWith((delivery, stores) => transact(reference(delivery), stores));
    expect(await deliver(deferrable())).toBe(succeeded ? "200 handled" : "500 handler_failed");
    expect(await deliver()).toBe(retry);
  });

  it("decides the report of a job that has the live completion before defer() is called", async () => {
    const { deliver } = receiverWith(async ({ completion, defer }, stores) => {
      await runCallbackJob(completion, () => transact(completion, stores), { stores });
      defer();
    });
    await deliver(deferrable());
    expect(endpoint.statuses()).toEqual([report]);
  });

  it("decides the report of defer(work)", async () => {
    const { deliver, receive } = receiverWith((delivery, stores) =>
      delivery.defer(() => transact(delivery, stores)),
    );
    await deliver(deferrable());
    await receive.drain();
    expect(endpoint.statuses()).toEqual([report]);
    expect(await deliver()).toBe(retry);
  });

  it.each([
    ["the completion", (completion) => completion],
    ["a copy", copyOf],
  ])("decides a report by hand with %s, whatever that says", async (_, pass) => {
    const { deliver, handler, stores } = receiverWith(({ defer }) => defer());
    await deliver(deferrable());
    const completion = pass(handler.mock.calls[0][0].completion);
    await (async () => transact(completion, stores))().catch(() => {});
    await reportCallbackCompletion(pass(completion), succeeded ? "failed" : "succeeded", { stores });
    expect(endpoint.statuses()).toEqual([report]);
    expect(await deliver()).toBe(retry);
  });

  it.each(["job", "completion", "liveCompletion"])("decides a job's outcome, given its %s", async (given) => {
    const { deliver, handler, stores } = receiverWith(({ defer }) => defer());
    await deliver(deferrable());
    const liveCompletion = handler.mock.calls[0][0].completion;
    const completion = copyOf(liveCompletion);
    const work = (job) => transact({ job, completion, liveCompletion }[given], stores);
    expect(await runCallbackJob(completion, work, { stores })).toMatchObject({
      outcome: report,
      reported: true,
    });
    expect(await deliver()).toBe(retry);
  });
});

it("does not take an earlier run's record for a redelivery's", async () => {
  const { deliver, handler, stores } = receiverWith(commit);
  await deliver();
  handler.mockImplementationOnce((delivery) => rollBack(delivery, stores));
  expect(await deliver(redelivery(2))).toBe("500 handler_failed");
});

it("answers 200 when run_already_finished leaves the handler", async () => {
  const receiver = setUp({ stores: createDatabase().connect() });
  const { delivery, answer, fail } = await startRun(receiver);
  commit(delivery, receiver.stores);
  fail(await (async () => commit(delivery, receiver.stores))().catch((error) => error));
  expect(await answer).toBe("200 duplicate_run");
});

it("keeps a permanent failure that rolled back", async () => {
  const { deliver } = receiverWith((delivery, stores) => {
    rollBack(delivery, stores);
    throw permanentFailure();
  });
  expect(await deliver()).toBe("422 failed_permanently");
});

it("never says success when the record cannot be read", async () => {
  const { deliver, stores } = receiverWith(commit);
  stores.backend.read.mockImplementationOnce(crash);
  expect(await deliver()).toBe("503 store_unavailable");
  expect(await deliver()).toBe("200 duplicate_run");
});

it("keeps a retry out while the record of a run with a lapsed lease is being read", async () => {
  const advance = fakeTime();
  const database = createDatabase();
  const receiver = setUp({ stores: database.connect() });
  const { delivery, answer, open } = await startRun(receiver);
  const commitLate = receiver.stores.finishInTransaction(delivery);
  database.away = true;
  await advance(40_000);
  const reading = gate();
  const read = receiver.stores.backend.read.getMockImplementation();
  receiver.stores.backend.read.mockImplementationOnce((ids) => reading.work().then(() => read(ids)));
  open();
  await reading.started;

  database.away = false;
  expect(await receiver.deliver()).toBe("503 in_progress");
  commitLate();
  reading.open();
  expect(await answer).toBe("200 handled");
});

it("counts a commit that comes after an early report of succeeded", async () => {
  const onEvent = vi.fn();
  const { deliver } = receiverWith(async (delivery, stores) => {
    const commitNow = stores.finishInTransaction(delivery);
    await reportCallbackCompletion(delivery.completion, "succeeded", { onEvent });
    commitNow();
  });
  expect(await deliver(deferrable())).toBe("200 handled");
  expect(endpoint.statuses()).toEqual(["failed"]);
  expect(onEvent.mock.calls).toMatchObject([[{ code: "deferred_failed" }]]);
});
