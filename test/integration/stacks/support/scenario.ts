import { expect, test } from "vitest";
import { answer, cut, DUPLICATE_RUN, HANDLED, IN_PROGRESS, onceSettled, PENDING, send } from "./client.js";
import { KEY, NEXT_KEY, occurrence } from "./greatwait.js";

const LIMIT = 69_632;

async function signWithSize(due, size) {
  const unpadded = await due.sign({ data: { text: "" } });
  const signed = await due.sign({ data: { text: "x".repeat(size - unpadded.rawBody.length) } });
  expect(signed.rawBody).toHaveLength(size);
  return signed;
}

/**
 * The tests that every stack passes. `awaitsDeferred` is for a host that stops after the answer;
 * `refusesLargeBodies` for one whose own parser answers before the receiver can.
 */
export function scenario(server, { path = "/callbacks", awaitsDeferred, refusesLargeBodies } = {}) {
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
    expect(await deliver(signed, { chunks: cut(signed.rawBody, 3) })).toMatchObject(HANDLED);
    expect(due.runs).toMatchObject([{ text }]);
  });

  for (const framing of ["Content-Length", "chunked"]) {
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

  test("a failure answers 500 with no detail, and the retry runs", async () => {
    const due = await occurrence();
    due.failOnce();
    expect(await deliver(due.sign())).toMatchObject(answer(500, "handler_failed"));
    expect(await deliver(due.sign({ attempt: 2 }))).toMatchObject(HANDLED);
    expect(due.runs).toHaveLength(2);
  });

  test("work is recorded though the sender hung up in the middle of it", async () => {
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
    expect(await deliver(due.sign())).toMatchObject(PENDING);
    await due.started();
    expect(await deliver(due.sign())).toMatchObject(IN_PROGRESS);
    expect(due.reports).toEqual([]);
    release();
    expect(await due.reported()).toEqual(["failed"]);

    const retry = () => onceSettled(() => deliver(due.sign()));
    expect(await retry()).toMatchObject(PENDING);
    expect(await due.reported(2)).toEqual(["failed", "succeeded"]);
    expect(await retry()).toMatchObject(DUPLICATE_RUN);
    expect(due.runs).toHaveLength(2);
  });
}
