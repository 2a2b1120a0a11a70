import { inspect } from "node:util";
import { expect } from "vitest";

// On the global object, as the modules that feed it can outlive one test file.
globalThis.leakScan ??= { secrets: new Set(), produced: [] };
const { secrets, produced } = globalThis.leakScan;

/** Notes a secret or a token. A short one, such as "token", would match ordinary words. */
export const learn = (secret) => typeof secret === "string" && secret.length >= 12 && secrets.add(secret);

/** Notes something that the library gave out, and returns it. */
export const keep = (value) => produced.push(value) && value;

// Most are flat, and the simulation makes millions.
const show = (value) =>
  value instanceof Error || value.error || Array.isArray(value)
    ? inspect(value, { depth: null, maxStringLength: null })
    : JSON.stringify(value);

/** Fails if anything given out since the last call holds a secret or a token. */
export function expectNoLeak() {
  const text = [...new Set(produced.splice(0).map(show))].join("\n");
  expect(
    [...secrets].filter((secret) => text.includes(secret)),
    "secrets that leaked",
  ).toEqual([]);
}
