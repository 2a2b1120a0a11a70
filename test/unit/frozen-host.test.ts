import { expect, it, onTestFinished, vi } from "vitest";
import { deferrable, mockCompletionEndpoint } from "../support/completion.js";
import { setUp } from "../support/receiver.js";

const endpoint = mockCompletionEndpoint();

it("does not start deferred work in a process that was frozen past the lease after its answer", async () => {
  const work = vi.fn();
  const { deliver, receive, codes } = setUp({ handler: (delivery) => delivery.defer(work) });
  expect(await deliver(deferrable())).toBe("202 pending");

  // A freeze moves the clock on, but lets no timer fire.
  const clock = vi.spyOn(performance, "now").mockReturnValue(performance.now() + 30_001);
  onTestFinished(() => clock.mockRestore());
  await receive.drain();

  expect(work).not.toHaveBeenCalled();
  expect(codes()).toEqual(["deferred", "lease_lost", "deferred_failed"]);
  expect(endpoint.statuses()).toEqual(["failed"]);
});
