import { expect, it, onTestFinished, vi } from "vitest";

it("asks for no turn once timers are faked, even in a turn that began under real ones", async () => {
  onTestFinished(() => vi.useRealTimers());
  vi.useFakeTimers();
  vi.resetModules();
  const { waitIfTurnIsSpent } = await import("../../src/run/pace.js");

  vi.useRealTimers();
  const startedAt = performance.now();
  expect(waitIfTurnIsSpent()).toBeUndefined();
  vi.useFakeTimers();
  vi.advanceTimersByTime(startedAt + 1000);
  expect(waitIfTurnIsSpent()).toBeUndefined();
});
