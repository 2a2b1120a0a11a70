import { expect, it, vi } from "vitest";
import { withTimeout } from "../../src/support/time.js";
import { fakeTime, gate } from "../support/receiver.js";

it.each([1, 500])("takes a reply that is waiting behind a timer which fires %i ms late", async (lateMs) => {
  fakeTime();
  const reply = gate();
  const result = withTimeout(1000, reply.work());
  vi.spyOn(performance, "now").mockReturnValueOnce(1000 + lateMs);

  vi.advanceTimersToNextTimer();
  reply.open("the reply");
  expect(await result).toBe("the reply");
});
