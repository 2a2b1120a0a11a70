// Whatever a Redis client returns or throws, short of the exact reply, no handler runs and no 200 is given.
import fc from "fast-check";
import { describe, expect, it, vi } from "vitest";
import { createCallbackReceiver } from "../../src/index.js";
import { createRedisCallbackStores } from "../../src/stores/redis/index.js";
import { key, occurrenceId, sign, summary } from "../support/receiver.js";

const check = (...args) => fc.assert(fc.asyncProperty(...args), { seed: 20_260_823, numRuns: 200 });

/** By name: a client that answers each script with `respond(tag, args)`. */
const CLIENTS = {
  "a { call } object": (run) => ({ call: (_, args) => run(args) }),
  "a { sendCommand } object": (run) => ({ sendCommand: run }),
  ioredis: (run) => Object.create({ call: (_, args) => run(args), createBuiltinCommand() {} }),
  "node-redis": (run) => Object.create({ sendCommand: run, evalSha() {}, MULTI() {} }),
  "a node-redis cluster": (run) =>
    Object.create({ sendCommand: (_key, _readonly, args) => run(args), evalSha() {}, getSlotMaster() {} }),
  Bun: (run) => Object.create({ send: (_, args) => run(args), hmget() {} }),
  Upstash: (run) => {
    const evaluate = (_script, _keys, args) => run(args);
    return { eval: evaluate, evalsha: evaluate, createScript() {} };
  },
};

const isTag = (text) => /^greatwait-\d+$/.test(text);
const reply = (tag, result) => `${tag} ${JSON.stringify(result)}`;
const exactly = (answer) => (tag) => reply(tag, { answers: [answer] });

const anything = fc.anything({
  withBigInt: true,
  withBoxedValues: true,
  withMap: true,
  withNullPrototype: true,
  withTypedArray: true,
});

/** Ways to get an exact reply slightly wrong, as options and other versions of clients do. */
const distortion = fc.oneof(
  fc.constantFrom(
    (exact) => Buffer.from(exact),
    (exact) => Buffer.from(exact).toString("base64"),
    (exact) => [exact],
    (exact) => new String(exact),
    (exact) => ({ toString: () => exact }),
    (exact) => ({ result: exact }),
    (exact) => exact.toUpperCase(),
    (exact) => exact + exact,
    (exact) => exact.slice(exact.indexOf(" ") + 1),
    (exact) => JSON.parse(exact.slice(exact.indexOf(" "))),
    // The reply to another call.
    (exact) => exact.replace(" ", "0 "),
  ),
  fc.nat().map((at) => (exact) => exact.slice(0, at % exact.length)),
  fc.nat().map((at) => (exact) => [...exact].toSpliced(at % exact.length, 1).join("")),
);

const ANSWERS = ["claimed", "finished", "delivery_finished", "renewed", "done"];

/** Everything but the exact reply, for a call to which `right` are the answers that would count. */
function wrongResponse(right) {
  const answer = fc.constantFrom(...right);
  const otherAnswer = fc.constantFrom(...ANSWERS.filter((other) => !right.includes(other)));
  const error = fc
    .constantFrom("NOSCRIPT", "CROSSSLOT", "OOM", "NOPERM", ...right)
    .map((text) => new Error(text));
  const wrongAnswers = fc.oneof(
    fc.jsonValue(),
    fc.jsonValue().map((value) => [value]),
    answer,
    answer.map((text) => [[text]]),
    answer.map((text) => [text, text]),
    answer.map((text) => [`${text} `]),
    answer.map((text) => ({ 0: text, length: 1 })),
    otherAnswer.map((text) => [text]),
  );
  return fc.oneof(
    fc
      .oneof(anything, error, fc.constantFrom("undefined", "OK", "c", "f", 1, true, ...right))
      .chain((value) =>
        fc.constantFrom(
          () => value,
          () => Promise.resolve(value),
          () => Promise.reject(value),
          () => {
            throw value;
          },
        ),
      ),
    fc.tuple(answer, distortion).map(
      ([text, distort]) =>
        (tag) =>
          distort(exactly(text)(tag)),
    ),
    wrongAnswers.map((answers) => (tag) => reply(tag, { answers })),
    fc
      .oneof(
        fc.jsonValue(),
        otherAnswer,
        answer.map((text) => [text]),
      )
      .map((all) => (tag) => reply(tag, { all })),
  );
}

describe.each(Object.keys(CLIENTS))("%s", (name) => {
  const storesOn = (respond) =>
    createRedisCallbackStores({ client: CLIENTS[name]((args) => respond(args.find(isTag), args)) });

  async function deliverWith(respond) {
    const handler = vi.fn();
    const receive = createCallbackReceiver({ ...storesOn(respond), resolveKey: () => key.secret, handler });
    return { answer: summary(await receive(await sign())), runs: handler.mock.calls.length };
  }

  it("is believed when it gives the exact reply", async () => {
    const answerTo = (args) => (args.includes("claim") ? "claimed" : "done");
    for (const resultOf of [(answer) => ({ answers: [answer] }), (all) => ({ all })]) {
      const works = (tag, args) => reply(tag, resultOf(answerTo(args)));
      expect(await deliverWith(works)).toEqual({ answer: "200 handled", runs: 1 });
    }
  });

  it("gets 503 and runs nothing with any other reply to a claim", () =>
    check(wrongResponse(["claimed", "finished", "delivery_finished"]), async (respond) => {
      // Releases succeed, or the receiver would go on trying them after the test.
      const onlyToClaims = (tag, args) => (args.includes("claim") ? respond : exactly("done"))(tag);
      expect(await deliverWith(onlyToClaims)).toEqual({ answer: "503 store_unavailable", runs: 0 });
    }));

  it.each([
    ["renew", "renewed"],
    ["finish", "done"],
    ["release", "done"],
  ])("fails a %s with any other reply", async (operation, answer) => {
    const claim = {
      id: "a",
      owner: "b",
      leaseMs: 1,
      retainMs: 1,
      redeliveryAttempt: 0,
      strictOnceOnly: false,
    };
    const statusWith = async (respond) =>
      (await Promise.allSettled([storesOn(respond).occurrences[operation](claim)]))[0].status;

    expect(await statusWith(exactly(answer))).toBe("fulfilled");
    await check(wrongResponse([answer]), async (respond) => {
      expect(await statusWith(respond)).toBe("rejected");
    });
  });

  it("reads no run as finished from any other reply", async () => {
    const finished = (tag, count) => reply(tag, { now: 1, texts: Array(count).fill("1 0 2 0 ") });
    const count = name.includes("cluster") ? 1 : 2;
    const inspectWith = (respond) => storesOn(respond).inspect(occurrenceId);

    expect(await inspectWith((tag) => finished(tag, count))).toMatchObject({ state: "finished" });
    await check(distortion, async (distort) => {
      const inspection = await inspectWith((tag) => distort(finished(tag, count))).catch(() => undefined);
      expect(inspection?.state).not.toBe("finished");
    });
  });
});
