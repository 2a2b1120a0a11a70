import { beforeEach, describe, expect, it, vi } from "vitest";
import {
  createFetchCallbackHandler,
  createNodeCallbackMiddleware,
  createRotatingCallbackKeyResolver,
  permanentFailure,
  reportCallbackCompletion,
  runCallbackJob,
} from "../../src/index.js";
import { createTestSender } from "../../src/testing/index.js";
import { closedUrl, serve } from "../support/cli.js";
import { crash, setUp, stall, summary } from "../support/receiver.js";

/** A sender, and a receiver that shares its keys and its clock. */
function pair(handler, options) {
  const sender = createTestSender(options);
  return { sender, ...setUp({ handler, resolveKey: sender.resolveKey, now: sender.now }) };
}

const history = ({ attempts }) =>
  attempts.map(({ attempt, status, outcome }) => `${attempt} ${status} ${outcome}`);

describe.each([
  ["a receive function", (receive) => receive],
  ["a wrapped receive function", (receive) => (request) => receive({ ...request })],
  ["a Fetch handler", createFetchCallbackHandler],
  ["a URL", (receive) => serve(createNodeCallbackMiddleware(receive))],
])("against %s", (_, mount) => {
  it("retries a lost answer, and the work runs once", async () => {
    const { sender, receive, handler } = pair();
    const occurrence = await sender.deliver(await mount(receive), { data: { invoice: 7 }, loseAnswers: 1 });
    expect(occurrence.state).toBe("succeeded");
    expect(history(occurrence)).toEqual(["1 200 ambiguous", "2 200 succeeded"]);
    expect(occurrence.attempts.map(summary)).toEqual(["200 handled", "200 duplicate_run"]);
    expect(handler.mock.calls).toMatchObject([[{ occurrenceId: occurrence.id, data: { invoice: 7 } }]]);
  });

  it("takes the reports of defer(work), and retries a failed one", async () => {
    const work = vi.fn().mockImplementationOnce(crash);
    const { sender, receive } = pair(({ defer }) => defer(work), { deadlineMs: 60_000 });
    const occurrence = await sender.deliver(await mount(receive));
    expect(occurrence.state).toBe("pending");
    await Promise.all([occurrence.settled(), occurrence.settled()]);
    expect(history(occurrence)).toEqual(["1 202 failed", "2 202 succeeded"]);
    await receive.drain();
  });
});

describe("retries", () => {
  it.each([
    [204, "succeeded", 1],
    [202, "succeeded", 1],
    [401, "failed", 3],
    [500, "failed", 3],
    [503, "failed", 3],
    [429, "failed", 3],
    [413, "failed", 1],
    [400, "failed", 1],
  ])("%i ends as %s after %i", async (status, state, tries) => {
    const occurrence = await createTestSender({ maxAttempts: 3 }).deliver(
      () => new Response(null, { status }),
    );
    expect(occurrence.state).toBe(state);
    expect(new Set(occurrence.attempts.map(({ deliveryId }) => deliveryId)).size).toBe(tries);
  });

  it.each([
    ["throws", () => crash, "crashed on purpose"],
    ["hangs", () => stall, "No answer in 5 ms"],
    ["returns nothing", () => () => {}, "must be a Response"],
    ["is down", closedUrl, ""],
  ])("a target that %s is retried, and the error is kept", async (_, target, message) => {
    const occurrence = await createTestSender({ maxAttempts: 2, timeoutMs: 5 }).deliver(await target());
    expect(history(occurrence)).toEqual(["1 undefined ambiguous", "2 undefined ambiguous"]);
    expect(occurrence.attempts[0].error.message).toContain(message);
  });

  it("does not retry a permanent failure, which a redelivery runs again", async () => {
    const { sender, receive, handler } = pair();
    handler.mockRejectedValueOnce(permanentFailure());
    const occurrence = await sender.deliver(receive);
    expect(occurrence.state).toBe("failed");

    await occurrence.redeliver();
    expect(history(occurrence)).toEqual(["1 422 refused", "2 200 succeeded"]);
  });

  it.each([
    [new Date(Date.UTC(2026, 0, 31, 9)), "2026-01-31T09:00:00.000Z"],
    [0, "1970-01-01T00:00:00.000Z"],
    ["2026-01-31T10:00:00+01:00", "2026-01-31T10:00:00+01:00"],
  ])("gives every attempt the plannedFor %o, with a fresh timestamp", async (plannedFor, sent) => {
    const { sender, receive, handler } = pair();
    handler.mockImplementationOnce(crash);
    const occurrence = await sender.deliver(receive, { plannedFor });
    await occurrence.redeliver();
    expect(handler.mock.calls.map(([delivery]) => delivery.plannedFor)).toEqual([sent, sent, sent]);
  });

  it("uses the method, the path and the ids that it is given", async () => {
    const sender = createTestSender({ method: "PUT", path: "/hooks" });
    const echo = async (request) => {
      const { scheduleId, occurrenceId, data } = await request.json();
      return new Response(`${request.method} ${request.url} ${scheduleId} ${occurrenceId} ${data}`);
    };
    const { attempts } = await sender.deliver(echo, {
      scheduleId: "sch_a",
      occurrenceId: "occ_b",
      data: null,
    });
    expect(attempts[0].body).toBe("PUT http://localhost/hooks sch_a occ_b null");
  });
});

describe("duplicates", () => {
  it("replays, redelivers and sends late copies", async () => {
    const { sender, receive, handler } = pair();
    const occurrence = await sender.deliver(receive);
    expect(summary(await occurrence.replay())).toBe("200 duplicate_delivery");
    await occurrence.redeliver();
    await occurrence.redeliver();
    const [first, second] = occurrence.attempts;
    expect(second.trigger).toEqual({ kind: "redelivery", sourceAttemptId: first.id });
    expect(summary(await occurrence.copy(second))).toBe("200 duplicate_run");
    expect(handler.mock.calls.map(([{ attempt }]) => attempt)).toEqual([1, 2, 3]);
    await expect(occurrence.replay({ ...first })).rejects.toThrow("one of this occurrence's attempts");
  });

  it("keeps one attempt number through a redelivery's retries", async () => {
    const { sender, receive, handler } = pair();
    const occurrence = await sender.deliver(receive);
    handler.mockImplementationOnce(crash);
    await occurrence.redeliver({ loseAnswers: 2 });
    expect(history(occurrence).slice(1)).toEqual(["2 500 ambiguous", "2 200 ambiguous", "2 200 succeeded"]);
    expect(handler).toHaveBeenCalledTimes(3);
  });
});

describe("completion reports", () => {
  async function deferred() {
    const made = pair(({ defer }) => defer(), { deadlineMs: 60_000 });
    const occurrence = await made.sender.deliver(made.receive);
    return { ...made, occurrence, completion: made.handler.mock.calls[0][0].completion };
  }

  it.each(["the global fetch", "sender.fetch"])("takes a worker's report through %s", async (way) => {
    const { sender, occurrence, completion, stores } = await deferred();
    await expect(occurrence.redeliver()).rejects.toThrow("pending");
    const options = { stores, fetch: way === "sender.fetch" ? sender.fetch : undefined };
    await reportCallbackCompletion(JSON.parse(JSON.stringify(completion)), "succeeded", options);
    expect((await occurrence.settled()).state).toBe("succeeded");
    expect(summary(await occurrence.copy())).toBe("200 duplicate_run");
  });

  it("takes the report of runCallbackJob", async () => {
    const { occurrence, completion, stores } = await deferred();
    const result = await runCallbackJob(JSON.parse(JSON.stringify(completion)), () => {}, { stores });
    expect(result).toEqual({ outcome: "succeeded", reported: true });
    expect((await occurrence.settled()).state).toBe("succeeded");
  });

  it("checks the token, the method and the body, and keeps the first result", async () => {
    const { occurrence, completion } = await deferred();
    const report = async (body, { token, url, method = "POST" } = completion) =>
      (await fetch(url, { method, body, headers: { authorization: `Bearer ${token}` } })).status;
    const [succeeded, failed] = ['{"status":"succeeded"}', '{"status":"failed"}'];
    expect(await report(failed, { ...completion, token: "tok_other" })).toBe(401);
    expect(await report(failed, { ...completion, url: `${completion.url}x` })).toBe(404);
    expect(await report(failed, { ...completion, method: "PUT" })).toBe(405);
    for (const body of ["", "null", '{"status":"done"}']) expect(await report(body)).toBe(400);
    expect([await report(succeeded), await report(succeeded), await report(failed)]).toEqual([200, 200, 410]);
    expect(history(await occurrence.settled())).toEqual(["1 202 succeeded"]);
  });

  it("retries after silence, and refuses the late report", async () => {
    const { sender, occurrence, completion, handler } = await deferred();
    handler.mockImplementation(() => {});
    const settling = occurrence.settled();
    await new Promise(setImmediate);
    sender.advance(60_000);
    expect(history(await settling)).toEqual(["1 202 ambiguous", "2 200 succeeded"]);
    await expect(reportCallbackCompletion(completion, "succeeded")).rejects.toThrow("410");
  });

  it("retries a lost 202 once its work has ended", async () => {
    const work = vi.fn();
    const { sender, receive } = pair(({ defer }) => defer(work), { deadlineMs: 60_000 });
    const occurrence = await sender.deliver(receive, { loseAnswers: 1 });
    expect(history(await occurrence.settled())).toEqual(["1 202 ambiguous", "2 200 succeeded"]);
    expect(work).toHaveBeenCalledOnce();
  });
});

describe("under fake timers", () => {
  beforeEach(() => {
    vi.useFakeTimers();
    return () => vi.useRealTimers();
  });

  it("delivers and retries with no timer advanced", async () => {
    const { sender, receive } = pair();
    const occurrence = await sender.deliver(receive, { plannedFor: new Date(), loseAnswers: 1 });
    expect(history(occurrence)).toEqual(["1 200 ambiguous", "2 200 succeeded"]);
  });

  it("passes a deadline as they advance", async () => {
    const { sender, receive, handler } = pair();
    handler.mockImplementationOnce(({ defer }) => defer());
    const occurrence = await sender.deliver(receive);
    await vi.advanceTimersByTimeAsync(60_000);
    expect(history(await occurrence.settled())).toEqual(["1 202 ambiguous", "2 200 succeeded"]);
  });
});

describe("key rotation", () => {
  it("signs with the new key at once, so a receiver fails until it has it", async () => {
    const sender = createTestSender();
    const keys = { current: sender.key };
    const { receive } = setUp({ resolveKey: createRotatingCallbackKeyResolver({ keys: () => keys }) });
    const { keyId, secret, shownOnce } = sender.rotateSigningKey();
    expect(shownOnce).toBe(true);
    expect(JSON.stringify(sender.signingKeys())).not.toContain("secret");
    const occurrence = await sender.deliver(receive);
    expect(occurrence.attempts.map(summary)).toEqual(Array(5).fill("401 unknown_key"));
    keys.next = { id: keyId, secret, overlapEndsAt: sender.signingKeys().next.overlapEndsAt };
    expect((await occurrence.redeliver()).state).toBe("succeeded");
  });

  it("retires the old key, and allows another rotation, only when the overlap ends", async () => {
    const { sender, receive } = pair();
    const before = await sender.deliver(receive);
    const { keyId } = sender.rotateSigningKey({ overlapSeconds: 60 });
    expect(sender.signingKeys()).toMatchObject({
      current: { id: sender.key.id },
      next: { id: keyId },
      reminder: true,
    });
    sender.acknowledgeSigningKeyRotation();
    expect(() => sender.rotateSigningKey()).toThrow("until the overlap ends");
    expect(summary(await before.replay())).toBe("200 duplicate_delivery");

    sender.advance(60_000);
    expect(sender.signingKeys()).toEqual({ current: { id: keyId }, reminder: false });
    expect(summary(await before.replay())).toBe("401 unknown_key");
    expect(sender.rotateSigningKey().keyId).not.toBe(keyId);
    expect((await sender.deliver(receive)).state).toBe("succeeded");
  });
});

it.each([
  ["key.secret", () => createTestSender({ key: { id: "key_a" } })],
  ["key.id", () => createTestSender({ key: { id: "clé", secret: "s" } })],
  ["maxAttempts", () => createTestSender({ maxAttempts: 0 })],
  ["deadlineMs", () => createTestSender({ deadlineMs: "5" })],
  ["method", () => createTestSender({ method: "GET" })],
  ["path", () => createTestSender({ path: "hooks" })],
  ["ms", (sender) => sender.advance(-1)],
  ["overlapSeconds", (sender) => sender.rotateSigningKey({ overlapSeconds: 86_401 })],
  ["target", (sender) => sender.deliver(undefined)],
  ["data must be a JSON value", (sender) => sender.deliver(crash, { data: 1n })],
  ["data must be at most 65,536", (sender) => sender.deliver(crash, { data: "é".repeat(32_768) })],
  ["invoice, which is not an option", (sender) => sender.deliver(crash, { invoice: 7 })],
  ["occurrenceId", (sender) => sender.deliver(crash, { occurrenceId: "a b" })],
  ["plannedFor", (sender) => sender.deliver(crash, { plannedFor: "2027-01-31T09:00:00" })],
  ["plannedFor", (sender) => sender.deliver(crash, { plannedFor: new Date("soon") })],
  ["plannedFor", (sender) => sender.deliver(crash, { plannedFor: null })],
  ["loseAnswers", (sender) => sender.deliver(crash, { loseAnswers: true })],
])("names the bad input: %s", async (name, act) => {
  await expect(async () => act(createTestSender())).rejects.toMatchObject({
    code: "invalid_option",
    message: expect.stringContaining(name),
  });
});
