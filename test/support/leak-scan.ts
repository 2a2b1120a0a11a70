// Runs around every unit test. It notes each secret that signs and each token that could be reported with,
// and fails a test in which one shows up in a response, an event, an error or a log line.
import { afterEach, beforeEach, vi } from "vitest";
import * as scan from "./leaks.js";

vi.mock("../../src/protocol/signature.js", async (load) => {
  const real = await load();
  const learning =
    (sign) =>
    (secret, ...rest) => {
      scan.learn(secret);
      return sign(secret, ...rest);
    };
  return { ...real, createHmac: () => learning(real.createHmac()) };
});

vi.mock("../../src/protocol/envelope.js", async (load) => {
  const real = await load();
  function parseEnvelope(body) {
    const envelope = real.parseEnvelope(body);
    scan.learn(envelope?.completion?.token);
    return envelope;
  }
  return { ...real, parseEnvelope };
});

vi.mock("../../src/protocol/outcomes.js", async (load) => {
  const real = await load();
  return { ...real, responseFor: (code) => scan.keep(real.responseFor(code)) };
});

vi.mock("../../src/support/events.js", async (load) => {
  const real = await load();
  const eventsFor = (onEvent) => real.eventsFor((event) => scan.keep(event) && onEvent?.(event));
  return { ...real, eventsFor };
});

vi.mock("../../src/support/errors.js", async (load) => {
  const real = await load();
  const construct = (target, args) => scan.keep(new target(...args));
  const storeError = (message) => scan.keep(real.storeError(message));
  return { ...real, storeError, CallbackError: new Proxy(real.CallbackError, { construct }) };
});

beforeEach(() => {
  const spies = ["log", "info", "warn", "error", "debug"].map((level) =>
    vi.spyOn(console, level).mockImplementation((...line) => scan.keep(line)),
  );
  return () => {
    for (const spy of spies) spy.mockRestore();
  };
});

afterEach(scan.expectNoLeak);
