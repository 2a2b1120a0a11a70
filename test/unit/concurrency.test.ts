import { describe, expect, it, vi } from "vitest";
import { permanentFailure } from "../../src/index.js";
import { deferrable, mockCompletionEndpoint } from "../support/completion.js";
import { crash, fakeTime, gate, key, redelivery, setUp, sign, startRun } from "../support/receiver.js";

mockCompletionEndpoint();
const turn = () => new Promise(setImmediate);
const signMany = (count) =>
  Promise.all(
    Array.from({ length: count }, (_, index) => sign({ occurrenceId: `occ_${index}`, data: index })),
  );

it("runs at most that many at once, in order of arrival", async () => {
  let running = 0;
  const [counts, order] = [[], []];
  const { send } = setUp({
    concurrency: 3,
    async handler({ data }) {
      order.push(data);
      counts.push(++running);
      await turn();
      running--;
    },
  });
  const answers = await Promise.all((await signMany(50)).map(send));
  expect(new Set(answers)).toEqual(new Set(["200 handled"]));
  expect(Math.max(...counts)).toBe(3);
  expect(order).toEqual([...Array(50).keys()]);
});

it("a waiting callback holds no claim, gets 503 at maxWaitMs, and can come again", async () => {
  const advance = fakeTime();
  const receiver = setUp({ concurrency: 1 });
  const run = await startRun(receiver);
  const callsBefore = receiver.storeCalls();
  const [signed] = await signMany(1);
  const waiting = receiver.receive(signed);
  await advance(9999);
  expect(receiver.codes()).toEqual([]);
  await advance(1);
  expect(await waiting).toMatchObject({
    status: 503,
    body: '{"code":"overloaded"}',
    headers: { "retry-after": "5" },
  });
  expect(receiver.storeCalls()).toBe(callsBefore);
  run.open();
  expect(await receiver.send(signed)).toBe("200 handled");
});

it("a forgery takes no place in the queue", async () => {
  const receiver = setUp({ concurrency: 1 });
  const run = await startRun(receiver);
  expect(await receiver.deliver({ key: { ...key, secret: "guess" } })).toBe("401 invalid_signature");
  run.open();
});

it("defer(work) keeps its slot until the work ends, and drain() covers those waiting", async () => {
  const { work, started, open } = gate();
  const { deliver, send, handler, receive, codes } = setUp({ concurrency: 1 });
  handler.mockImplementationOnce(({ defer }) => defer(work));
  await deliver(deferrable());
  await started;
  (await signMany(2)).forEach(send);
  await turn();
  expect(handler).toHaveBeenCalledOnce();
  open();
  await receive.drain();
  expect(codes()).toEqual(["deferred", "handled", "handled"]);
});

describe("the slot comes back, once, after", () => {
  const failClaim = ({ stores }) => stores.occurrences.claim.mockImplementationOnce(crash);
  const claimGives = (answer) => (receiver) => receiver.stores.occurrences.claim.mockReturnValueOnce(answer);
  const handling = (handler) => (receiver) => receiver.handler.mockImplementationOnce(handler);

  it.each([
    ["a return", () => {}],
    ["a throw", handling(crash)],
    ["a permanent failure", handling(() => Promise.reject(permanentFailure()))],
    ["a hand-off", handling(({ defer }) => defer())],
    ["deferred work that throws", handling(({ defer }) => defer(crash))],
    ["a cancelled defer", handling(({ defer }) => crash(defer(() => {})))],
    ["a duplicate", claimGives("finished")],
    ["a busy run", claimGives("busy")],
    ["a store failure", failClaim],
    ["a bad choice of strictness", ({ choose }) => choose.mockImplementationOnce(crash)],
    ["invalid data", ({ validate }) => validate.mockImplementationOnce(crash)],
    [
      "doubt",
      ({ choose, stores }) =>
        choose.mockReturnValueOnce(true) && vi.spyOn(stores.occurrences, "renew").mockReturnValueOnce(true),
    ],
  ])("%s", async (_, arrange) => {
    const [choose, validate] = [vi.fn(() => false), vi.fn((value) => ({ value }))];
    const receiver = setUp({
      concurrency: 1,
      maxWaitMs: 20,
      strictOnceOnly: choose,
      schema: { "~standard": { validate } },
    });
    arrange({ ...receiver, choose, validate });
    await receiver.deliver({ ...deferrable(), ...redelivery(2) });
    await receiver.receive.drain();
    receiver.handler.mockReset();

    const run = await startRun(receiver, { occurrenceId: "occ_next" });
    expect(await receiver.deliver({ occurrenceId: "occ_extra" })).toBe("503 overloaded");
    run.open();
  });
});

it.each([
  ["concurrency", [0, -1, 1.5, "10", NaN, null]],
  ["maxWaitMs", [0, -1, "1000", Infinity, null]],
  ["strictOnceOnly", ["true", 1, null]],
])("a bad %s throws at construction", (name, values) => {
  for (const value of values) expect(() => setUp({ [name]: value })).toThrow(`${name} must be`);
});
