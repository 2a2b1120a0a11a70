import { expect, it } from "vitest";
import { crash, fakeTime, redelivery, setUp, sign, startRun } from "../support/receiver.js";

const [RAN, SKIPPED] = ["200 handled", "200 duplicate_run"];

it.each([
  ["an automatic retry does not run", {}, [{}, { attempt: 2 }], [RAN, SKIPPED]],
  ["a redelivery runs again", {}, [{}, redelivery(2), redelivery(3)], [RAN, RAN, RAN]],
  ["a late copy does not run", {}, [redelivery(3), redelivery(3), redelivery(2)], [RAN, SKIPPED, SKIPPED]],
  [
    "a redelivery does not finish the automatic run",
    {},
    [redelivery(2), {}, redelivery(2)],
    [RAN, RAN, SKIPPED],
  ],
  ["an unknown trigger is automatic", {}, [{}, { attempt: 2, trigger: { kind: "new" } }], [RAN, SKIPPED]],
  ["a missing trigger is automatic", {}, [{ trigger: undefined }, {}], [RAN, SKIPPED]],
  ["ids are case-sensitive", {}, [{ occurrenceId: "occ_a" }, { occurrenceId: "occ_A" }], [RAN, RAN]],
  ["strict: no redelivery after a run", { strictOnceOnly: true }, [{}, redelivery(2)], [RAN, SKIPPED]],
  ["strict: no run after a redelivery", { strictOnceOnly: true }, [redelivery(2), {}], [RAN, SKIPPED]],
])("%s", async (_, options, deliveries, expected) => {
  const { deliver, handler } = setUp(options);
  const answers = [];
  for (const fields of deliveries) answers.push(await deliver(fields));
  expect(answers).toEqual(expected);
  expect(handler).toHaveBeenCalledTimes(expected.filter((answer) => answer === RAN).length);
});

it("knows the replay of a delivery, and of a retry that was skipped", async () => {
  const { send, handler } = setUp();
  for (const signed of [await sign(), await sign()]) {
    await send(signed);
    expect(await send(signed)).toBe("200 duplicate_delivery");
  }
  expect(handler).toHaveBeenCalledOnce();
});

it("releases both claims when the handler throws", async () => {
  const { send, handler } = setUp();
  handler.mockImplementationOnce(crash);
  const signed = await sign();
  expect([await send(signed), await send(signed)]).toEqual(["500 handler_failed", RAN]);
});

it("answers 503 to every other delivery of an occurrence while one runs", async () => {
  const receiver = setUp();
  const first = await startRun(receiver, { deliveryId: "dlv_first" });
  const others = [{ deliveryId: "dlv_first" }, { deliveryId: "dlv_retry" }, redelivery(2)];
  for (const fields of others) expect(await receiver.deliver(fields)).toBe("503 in_progress");
  expect(await receiver.deliver({ occurrenceId: "occ_other" })).toBe(RAN);

  first.open();
  await first.answer;
  expect(await Promise.all(others.map(receiver.deliver))).toEqual(["200 duplicate_delivery", SKIPPED, RAN]);
});

it("says finished rather than busy while a redelivery runs", async () => {
  const receiver = setUp();
  await receiver.deliver();
  const { open } = await startRun(receiver, redelivery(2));
  expect(await receiver.deliver()).toBe(SKIPPED);
  open();
});

it("runs one of fifty simultaneous retries", async () => {
  const { send, handler } = setUp();
  const retries = await Promise.all(Array.from({ length: 50 }, () => sign()));
  const answers = await Promise.all(retries.map(send));
  expect(answers.filter((answer) => !["503 in_progress", SKIPPED].includes(answer))).toEqual([RAN]);
  expect(handler).toHaveBeenCalledOnce();
});

it("keeps namespaces apart in shared stores", async () => {
  const { stores } = setUp();
  const signed = await sign();
  const answers = [];
  for (const namespace of [undefined, "a", "b", "a"])
    answers.push(await setUp({ stores, namespace }).send(signed));
  expect(answers).toEqual([RAN, RAN, RAN, "200 duplicate_delivery"]);
});

it.each([
  [false, RAN],
  [true, SKIPPED],
])("after 30 days, with strictOnceOnly %s, a retry gets %s", async (strictOnceOnly, answer) => {
  const advance = fakeTime();
  const { deliver } = setUp({ strictOnceOnly });
  await deliver();
  await advance(30 * 86_400_000 - 1);
  expect(await deliver()).toBe(SKIPPED);
  await advance(1);
  expect(await deliver()).toBe(answer);
});
