import { getEventListeners } from "node:events";
import { expect, it, vi } from "vitest";
import { redelivery, setUp, startRun } from "../support/receiver.js";

it("resolves at once when nothing runs", async () => {
  await expect(setUp().receive.drain()).resolves.toBeUndefined();
});

it("waits for every running handler, whether it returns or throws", async () => {
  const receiver = setUp();
  const first = await startRun(receiver);
  const drained = vi.fn();
  const draining = Promise.all([receiver.receive.drain().then(drained), receiver.receive.drain()]);
  const second = await startRun(receiver, { occurrenceId: "occ_other" });
  first.open();
  await first.answer;
  await new Promise(setImmediate);
  expect(drained).not.toHaveBeenCalled();

  second.fail(new Error("failed"));
  await draining;
  expect(receiver.codes()).toEqual(["handled", "handler_failed"]);
  expect(await receiver.deliver(redelivery(2))).toBe("200 handled");
});

it("rejects with the signal's reason, and leaves the work running", async () => {
  const receiver = setUp();
  const run = await startRun(receiver);
  const controller = new AbortController();
  const draining = receiver.receive.drain(controller);
  controller.abort("out of time");
  await expect(draining).rejects.toBe("out of time");
  await expect(receiver.receive.drain(controller)).rejects.toBe("out of time");
  run.open();
  expect(await run.answer).toBe("200 handled");
});

it("leaves no listener on the signal", async () => {
  const receiver = setUp();
  const run = await startRun(receiver);
  const { signal } = new AbortController();
  const draining = receiver.receive.drain({ signal });
  run.open();
  await draining;
  await new Promise(setImmediate);
  expect(getEventListeners(signal, "abort")).toEqual([]);
});
