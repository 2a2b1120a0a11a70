import { inspect } from "node:util";
import { expect, it, onTestFinished, vi } from "vitest";
import { reportCallbackCompletion } from "../../src/index.js";
import { deferrable, token } from "../support/completion.js";
import { fakeTime, hurry, key, setUp } from "../support/receiver.js";

const SECRETS = new RegExp(`${token}|${key.secret}`);
const shown = (value) => inspect(value, { depth: null, showHidden: true }) + JSON.stringify(value);
const leak = () => {
  throw new TypeError(`Bad value ${token} ${key.secret}`, { cause: new Error(token) });
};

it("a logged, serialized or spread delivery shows no token", async () => {
  const { deliver, handler } = setUp({ handler: (delivery) => delivery.defer() });
  await deliver(deferrable());
  const [[delivery]] = handler.mock.calls;
  expect([delivery.completion.token, delivery.envelope.completion.token]).toEqual([token, token]);
  expect(shown([delivery, { ...delivery }])).not.toMatch(SECRETS);
});

it.each([
  ["keys_unavailable", { resolveKey: leak }, {}],
  ["malformed_envelope", {}, { rawBody: `{"completion":${token}}` }],
  ["invalid_signature", {}, { ...deferrable(), key: { ...key, secret: "guess" } }],
  ["handler_failed", { handler: ({ defer }) => defer() }, { completion: { token, url: token } }],
  ["report_failed", { handler: ({ defer }) => defer(() => {}) }, deferrable()],
])("the %s event shows no token or secret", async (code, options, fields) => {
  fakeTime();
  vi.stubGlobal("fetch", leak);
  onTestFinished(() => void vi.unstubAllGlobals());
  const { receive, deliver, events } = setUp(options);
  await deliver(fields);
  await hurry(receive.drain());
  expect(events.at(-1).code).toBe(code);
  expect(shown(events)).not.toMatch(SECRETS);
});

it.each([
  ["fails", leak],
  ["echoes the token", async () => new Response(token, { status: 401, statusText: token })],
])("a report's error shows no token when fetch %s", async (_, fetch) => {
  fakeTime();
  const reporting = reportCallbackCompletion(deferrable().completion, "failed", { fetch });
  const error = await hurry(reporting).catch((thrown) => thrown);
  expect(error.code).toBe("report_failed");
  expect(shown(error)).not.toMatch(SECRETS);
});
