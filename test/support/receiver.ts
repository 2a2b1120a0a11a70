import { onTestFinished, vi } from "vitest";
import {
  createCallbackReceiver,
  createInMemoryCallbackStores,
  createRotatingCallbackKeyResolver,
} from "../../src/index.js";
import { signCallback } from "../../src/testing/index.js";

/** The key that `sign` signs with and `setUp` accepts. */
export const key = { id: "key_test", secret: "test-secret-5f1c9a" };

/** The occurrence that `sign` uses unless told otherwise, so that a second delivery is a retry. */
export const occurrenceId = "occ_test00001";

/** Signs a delivery with a new delivery id. */
export const sign = (fields = {}) => signCallback({ key, occurrenceId, ...fields });

/** Signs a delivery whose body has exactly `size` bytes. */
export async function signSized(size) {
  const { rawBody } = await sign({ data: "" });
  return sign({ data: "x".repeat(size - rawBody.length) });
}

/** The envelope fields of a redelivery. */
export const redelivery = (attempt) => ({
  attempt,
  trigger: { kind: "redelivery", sourceAttemptId: "att_test00001" },
});

/** An answer as one string, such as "200 handled". */
export const summary = ({ status, body }) => `${status} ${JSON.parse(body).code ?? "pending"}`;

/** A receiver on memory stores. Its handler and store methods are spies, and its events are kept. */
export function setUp({ handler: work = () => {}, stores: given, ...options } = {}) {
  const stores = given ?? createInMemoryCallbackStores({ now: options.now });
  // Spied methods count as a user's own stores, so stores with a `backend` are left as they are.
  const spies = (stores.backend ? [] : [stores.occurrences, stores.replay]).flatMap((store) =>
    ["claim", "finish", "release"].map((method) => vi.spyOn(store, method)),
  );
  const handler = vi.fn(work);
  const events = [];
  const receive = createCallbackReceiver({
    ...stores,
    resolveKey: createRotatingCallbackKeyResolver({ keys: { current: key } }),
    onEvent: (event) => events.push(event),
    handler,
    ...options,
  });
  const send = async (request) => summary(await receive(request));
  return {
    receive,
    handler,
    stores,
    events,
    send,
    deliver: async (fields) => send(await sign(fields)),
    codes: () => events.map(({ code }) => code),
    storeCalls: () => spies.flatMap((spy) => spy.mock.calls).length,
  };
}

/** Work that the test ends by hand. `started` resolves with the first call's argument. */
export function gate() {
  const controls = {};
  const started = new Promise((start) => Object.assign(controls, { start }));
  const ended = new Promise((open, fail) => Object.assign(controls, { open, fail }));
  const work = (argument) => {
    controls.start(argument);
    return ended;
  };
  return { ...controls, started, work };
}

/** A store call or a handler that never ends. */
export const stall = () => new Promise(() => {});

/** A store call or a handler that throws. */
export const crash = () => {
  throw new Error("crashed on purpose");
};

/** Fakes the clock and `setTimeout` for this test, and gives the function that moves them on. */
export function fakeTime() {
  vi.useFakeTimers({
    toFake: ["setTimeout", "clearTimeout", "Date", "performance"],
    now: Date.UTC(2027, 0, 1),
  });
  onTestFinished(() => void vi.useRealTimers());
  return (ms) => vi.advanceTimersByTimeAsync(ms);
}

/** Waits for an assertion to hold, for long enough on a loaded machine. */
export const eventually = (assertion) => vi.waitFor(assertion, { timeout: 10_000, interval: 5 });

/** Under `fakeTime`, keeps the clock moving until `work` has ended, and gives its result. */
export async function hurry(work) {
  let ended = false;
  Promise.allSettled([work]).then(() => (ended = true));
  while (!ended) await vi.advanceTimersByTimeAsync(50);
  return work;
}

/** Starts a delivery whose handler stays running until the test opens or fails it. */
export async function startRun({ handler, deliver }, fields = {}) {
  const { work, started, open, fail } = gate();
  handler.mockImplementationOnce(work);
  const answer = deliver(fields);
  return { delivery: await started, answer, open, fail };
}
