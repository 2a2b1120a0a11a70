// What the store tests share under vitest.
import { afterAll, beforeAll, onTestFinished } from "vitest";
import { createCallbackReceiver } from "../../../dist/index.js";
import { signCallback } from "../../../dist/testing.js";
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
export function receiverOn(stores, { handler, ...options } = {}) {
  const key = { id: "key_test", secret: "store-test-secret" };
  const [runs, events] = [[], []];
  const receive = createCallbackReceiver({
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

/** The envelope fields of a redelivery. */
export const redelivery = (attempt) => ({
  attempt,
  trigger: { kind: "redelivery", sourceAttemptId: "att_1" },
});
