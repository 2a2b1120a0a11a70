import { expect, test } from "vitest";
import {
  answer,
  cut,
  DUPLICATE_RUN,
  HANDLED,
  IN_PROGRESS,
  onceSettled,
  PENDING,
  send,
  sendUntilClosed,
} from "./client.js";
import { KEY, NEXT_KEY, occurrence } from "./greatwait.js";

const LIMIT = 69_632;
const MB = 1024 * 1024;
const JSON_TYPE = { "content-type": "application/json" };

async function signWithSize(due, size) {
  const unpadded = await due.sign({ data: { text: "" } });
  const signed = await due.sign({ data: { text: "x".repeat(size - unpadded.rawBody.length) } });
  expect(signed.rawBody).toHaveLength(size);
  return signed;
}

/** The tests that every stack passes. */
export function scenario(server, traits = {}) {
  const {
    path = "/callbacks",
    // The host stops after the answer.
    awaitsDeferred = false,
    // Its own parser answers before the receiver can.
    refusesLargeBodies = false,
    // It drops a request's work when the sender goes.
    stopsOnHangUp = false,
    // It passes chunked bodies on.
    takesChunks = true,
    // What it makes of the answer's content type.
    contentType = "application/json",
  } = traits;
  const pending = { ...PENDING, headers: { "content-type": contentType } };
  const deliver = async (signed, options) => send(server.origin + path, await signed, options);

  test("a valid delivery runs once; its replay and its retry do not", async () => {
    const due = await occurrence();
    const signed = await due.sign();
    expect(await deliver(signed)).toMatchObject(HANDLED);
    expect(await deliver(signed)).toMatchObject(answer(200, "duplicate_delivery"));
    expect(await deliver(due.sign({ attempt: 2 }))).toMatchObject(DUPLICATE_RUN);
    expect(due.runs).toEqual([{ idempotencyKey: due.occurrenceId }]);
  });

  test("PUT works, and so does the next key of a rotation", async () => {
    const due = await occurrence();
    expect(await deliver(due.sign({ key: NEXT_KEY }), { method: "PUT" })).toMatchObject(HANDLED);
  });

  test("nothing forged runs, not even the same JSON in other bytes", async () => {
    const due = await occurrence();
    const forged = answer(401, "invalid_signature");
    expect(await deliver(due.sign({ key: { ...KEY, secret: "a guess" } }))).toMatchObject(forged);
    const { rawBody, headers } = await due.sign();
    expect(await deliver({ headers, rawBody: Buffer.from([...rawBody, 0x20]) })).toMatchObject(forged);
    expect(due.runs).toEqual([]);
  });

  test("multi-byte text arrives whole, though chunks cut its characters", async () => {
    const text = "é 日本語 🕰️🕰️🕰️ \u2028";
    const due = await occurrence({ text });
    const signed = await due.sign();
    expect(await deliver(signed, takesChunks ? { chunks: cut(signed.rawBody, 3) } : {})).toMatchObject(
      HANDLED,
    );
    expect(due.runs).toMatchObject([{ text }]);
  });

  for (const framing of takesChunks ? ["Content-Length", "chunked"] : ["Content-Length"]) {
    const deliverSize = async (due, size) => {
      const signed = await signWithSize(due, size);
      return deliver(signed, framing === "chunked" ? { chunks: cut(signed.rawBody, 16_384) } : {});
    };

    test(`69,632 bytes run and 69,633 do not (${framing})`, async () => {
      const due = await occurrence();
      expect(await deliverSize(due, LIMIT + 1)).toMatchObject(answer(413, "body_too_large"));
      expect(due.runs).toEqual([]);
      expect(await deliverSize(due, LIMIT)).toMatchObject(HANDLED);
    });

    test(`2 MB get a 413 that the client can read (${framing})`, async () => {
      const due = await occurrence();
      const refusal = refusesLargeBodies ? { status: 413 } : answer(413, "body_too_large");
      expect(await deliverSize(due, 2 * 1024 * 1024)).toMatchObject(refusal);
      expect(due.runs).toEqual([]);
    });
  }

  test("an unsigned 80 KB gets 413, and the server lives", async () => {
    const unsigned = { rawBody: Buffer.from(JSON.stringify(["x".repeat(80_000)])), headers: JSON_TYPE };
    expect(await deliver(unsigned)).toMatchObject(answer(413, "body_too_large"));
    expect(await deliver((await occurrence()).sign())).toMatchObject(HANDLED);
  });

  test("a failure answers 500 with no detail, and the retry runs", async () => {
    const due = await occurrence();
    due.failOnce();
    expect(await deliver(due.sign())).toMatchObject(answer(500, "handler_failed"));
    expect(await deliver(due.sign({ attempt: 2 }))).toMatchObject(HANDLED);
    expect(due.runs).toHaveLength(2);
  });

  const afterHangUp = stopsOnHangUp ? "is never taken for finished" : "is recorded";
  test(`work ${afterHangUp} though the sender hung up in the middle of it`, async () => {
    const due = await occurrence();
    const release = due.hold();
    const hangUp = new AbortController();
    const first = deliver(due.sign(), { signal: hangUp.signal });
    await due.started();
    hangUp.abort();
    await expect(first).rejects.toThrow("aborted");
    expect(await deliver(due.sign())).toMatchObject({
      ...IN_PROGRESS,
      headers: { "retry-after": expect.any(String) },
    });
    if (stopsOnHangUp) return;
    release();
    expect(await onceSettled(() => deliver(due.sign()))).toMatchObject(DUPLICATE_RUN);
    expect(due.runs).toHaveLength(1);
  });

  if (awaitsDeferred) {
    test("deferred work ends before the answer, which gives its result", async () => {
      const due = await occurrence({ defer: true });
      due.failOnce();
      expect(await deliver(due.sign())).toMatchObject(answer(500, "handler_failed"));
      expect(await deliver(due.sign())).toMatchObject(HANDLED);
      expect(await deliver(due.sign())).toMatchObject(DUPLICATE_RUN);
      expect(due.runs).toHaveLength(2);
      expect(due.reports).toEqual([]);
    });
    return;
  }

  test("deferred work outlives the 202, and reports each result only once it has one", async () => {
    const due = await occurrence({ defer: true });
    const release = due.hold();
    due.failOnce();
    expect(await deliver(due.sign())).toMatchObject(pending);
    await due.started();
    expect(await deliver(due.sign())).toMatchObject(IN_PROGRESS);
    expect(due.reports).toEqual([]);
    release();
    expect(await due.reported()).toEqual(["failed"]);

    const retry = () => onceSettled(() => deliver(due.sign()));
    expect(await retry()).toMatchObject(pending);
    expect(await due.reported(2)).toEqual(["failed", "succeeded"]);
    expect(await retry()).toMatchObject(DUPLICATE_RUN);
    expect(due.runs).toHaveLength(2);
  });
}

const ENDLESS_FRAMINGS = {
  "Content-Length": { "content-length": 1024 * MB },
  chunked: { "transfer-encoding": "chunked" },
};

/** The test for a stack that streams bodies: a sender that never stops is cut off. */
export function endlessBodies(server, framings = Object.keys(ENDLESS_FRAMINGS)) {
  test.each(framings)(
    "an unsigned body that never ends is cut off, and the server lives (%s)",
    async (framing) => {
      const url = `${server.origin}/callbacks`;
      const sent = await sendUntilClosed(
        server.port,
        { ...JSON_TYPE, ...ENDLESS_FRAMINGS[framing] },
        128 * MB,
      );
      expect(sent).toBeLessThan(128 * MB);
      expect(await send(url, await (await occurrence()).sign())).toMatchObject(HANDLED);
    },
  );
}
