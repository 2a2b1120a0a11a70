import { describe, expect, it, vi } from "vitest";
import { CallbackError, permanentFailure } from "../../src/index.js";
import { deferrable, mockCompletionEndpoint } from "../support/completion.js";
import { crash, key, redelivery, setUp, sign } from "../support/receiver.js";

const endpoint = mockCompletionEndpoint();

describe("strictOnceOnly as a function", () => {
  const strictOnceOnly = ({ data }) => data === "charge";

  it.each([
    ["charge", "200 duplicate_run", Infinity],
    ["reminder", "200 handled", 30 * 86_400_000],
  ])(
    "decides for a %s whether a redelivery runs, and how long it is kept",
    async (data, answer, retainMs) => {
      const { deliver, stores } = setUp({ strictOnceOnly });
      await deliver({ data });
      expect(await deliver({ data, ...redelivery(2) })).toBe(answer);
      expect(stores.occurrences.finish.mock.calls[0][0].retainMs).toBe(retainMs);
    },
  );

  it("never sees a forgery", async () => {
    const choose = vi.fn();
    await setUp({ strictOnceOnly: choose }).deliver({ key: { ...key, secret: "guess" } });
    expect(choose).not.toHaveBeenCalled();
  });

  it.each([
    ["throws", crash],
    ["gives nothing", () => {}],
    ["gives text", () => "false"],
    ["is async", async () => true],
    ["rejects", async () => crash()],
  ])("that %s is a 500, with nothing claimed", async (_, choose) => {
    const { deliver, storeCalls, events } = setUp({ strictOnceOnly: choose });
    expect(await deliver()).toBe("500 handler_failed");
    expect(storeCalls()).toBe(0);
    expect(events[0].message).toContain("strictOnceOnly");
  });
});

describe("permanentFailure", () => {
  const giveUp = () => {
    throw permanentFailure(new Error("No such invoice."));
  };

  it("is a CallbackError that keeps its cause", () => {
    const error = permanentFailure("why");
    expect(error).toBeInstanceOf(CallbackError);
    expect(error).toMatchObject({ code: "failed_permanently", status: 422, cause: "why" });
  });

  it("answers 422, releases the claims, and lets even a strict redelivery run", async () => {
    const { deliver, handler, events } = setUp({ strictOnceOnly: true });
    handler.mockImplementationOnce(giveUp);
    expect(await deliver()).toBe("422 failed_permanently");
    expect(events[0].message).toBe("The work failed for good. <- No such invoice.");
    expect(await deliver(redelivery(2))).toBe("200 handled");
  });

  it("in deferred work is reported as failed, or answered where that work is awaited", async () => {
    const { deliver, send, receive } = setUp({ handler: ({ defer }) => defer(giveUp) });
    await deliver(deferrable());
    await receive.drain();
    expect(endpoint.statuses()).toEqual(["failed"]);
    expect(await send({ ...(await sign(deferrable())), awaitDeferred: true })).toBe("422 failed_permanently");
  });
});
