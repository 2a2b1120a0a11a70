import { describe, expect, it, onTestFinished, vi } from "vitest";
import { deferrable, mockCompletionEndpoint } from "../support/completion.js";
import { crash, setUp } from "../support/receiver.js";

const endpoint = mockCompletionEndpoint();

describe("in a process that was frozen past the lease after its answer", () => {
  async function thaw(renewal) {
    const work = vi.fn();
    const { deliver, receive, codes, stores } = setUp({ handler: (delivery) => delivery.defer(work) });
    const renew = vi.spyOn(stores.occurrences, "renew").mockImplementation(renewal);
    expect(await deliver(deferrable())).toBe("202 pending");

    // A freeze moves the clock on, but lets no timer fire.
    const clock = vi.spyOn(performance, "now").mockReturnValue(performance.now() + 30_001);
    onTestFinished(() => clock.mockRestore());
    // Should the renewal be refused, another worker has the run.
    stores.occurrences.claim.mockReturnValue("busy");
    await receive.drain();
    return { work, renew, codes };
  }

  it.each([
    ["another worker has the run", () => false],
    ["the store cannot be reached", crash],
  ])("deferred work does not start if %s", async (_, renewal) => {
    const { work, codes } = await thaw(renewal);
    expect(work).not.toHaveBeenCalled();
    expect(codes().slice(-2)).toEqual(["lease_lost", "deferred_failed"]);
    expect(endpoint.statuses()).toEqual(["failed"]);
  });

  it("deferred work starts once the store has renewed the lease", async () => {
    const { work, renew } = await thaw(() => true);
    expect(work).toHaveBeenCalledAfter(renew);
    expect(endpoint.statuses()).toEqual(["succeeded"]);
  });
});
