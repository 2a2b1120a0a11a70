// What the store tests share under vitest.
import { afterAll, beforeAll, onTestFinished } from "vitest";
import { createCallbackReceiver } from "../../../dist/index.js";
import { signCallback } from "../../../dist/testing.js";
import { backendOf } from "../../../src/claims/shipped.js";
import { openStores, specFor } from "./backends.js";

/** Runs a server for the enclosing suite. The object is filled in before the first test. */
export function useServer(startServer) {
  const server = {};
  beforeAll(async () => void Object.assign(server, await startServer()));
  afterAll(() => server.stop?.());
  return server;
}

/** Opens stores until the test ends, under a fresh prefix unless `overrides` gives one. */
export async function useStores(server, driver, overrides) {
  const spec = { ...specFor(server, driver), ...overrides };
  const opened = await openStores(spec);
  onTestFinished(opened.close);
  return { ...opened, spec, prefix: spec.prefix };
}

/** A run claim by a new owner. */
export const claimOn = (id, fields) => ({
  id,
  owner: crypto.randomUUID(),
  leaseMs: 60_000,
  retainMs: 60_000,
  redeliveryAttempt: 0,
  strictOnceOnly: false,
  ...fields,
});

/** A receiver on these stores. `deliver` gives the answer's code; `runs` and `events` say what happened. */
export function receiverOn(stores, { handler, create = createCallbackReceiver, ...options } = {}) {
  const key = { id: "key_test", secret: "store-test-secret" };
  const [runs, events] = [[], []];
  const receive = create({
    ...stores,
    resolveKey: () => key.secret,
    onEvent: (event) => events.push(event),
    handler(delivery) {
      runs.push(delivery.occurrenceId);
      return handler?.(delivery);
    },
    ...options,
  });
  const sign = (occurrenceId, fields) => signCallback({ key, occurrenceId, ...fields });
  const deliver = async (occurrenceId, fields) => {
    const { status, body } = await receive(await sign(occurrenceId, fields));
    return status === 202 ? "deferred" : JSON.parse(body).code;
  };
  return { receive, sign, deliver, runs, events };
}

/** A point in a handler. `wait()` resolves `reached`, then holds the handler until `open()`. */
export function gate() {
  const [reached, opened] = [Promise.withResolvers(), Promise.withResolvers()];
  onTestFinished(() => opened.resolve());
  function wait() {
    reached.resolve();
    return opened.promise;
  }
  return { wait, reached: reached.promise, open: opened.resolve };
}

/** Passes each call to the stores' backend through `change(call, apply)`, as a faulty network might. */
export function interceptCalls(stores, change) {
  const backend = backendOf(stores);
  const apply = backend.apply.bind(backend);
  backend.apply = (call) => change(call, apply);
}

/** The envelope fields of a redelivery. */
export const redelivery = (attempt) => ({
  attempt,
  trigger: { kind: "redelivery", sourceAttemptId: "att_1" },
});
