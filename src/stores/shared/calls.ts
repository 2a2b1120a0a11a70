import { type Call, callFor } from "../../claims/backend.js";
import type { CallbackStores, Claim, ClaimResult, RunClaim } from "../../claims/stores.js";
import { CallbackError } from "../../support/errors.js";

export { type Call, callFor, FOREVER_MS } from "../../claims/backend.js";
export { describeType as describeClient, hasMethods } from "../../support/values.js";

/** A backend's answer. */
export type Answer = ClaimResult;

/** The one duration that a call's operation uses. */
export const durationOf = (call: Call): number =>
  call.operation === "finish" ? call.retainMs : call.leaseMs;

/** Builds both stores on a backend's one way to apply a call. */
export function storesOn(apply: (call: Call) => Promise<Answer>): CallbackStores {
  const store = (kind: "run" | "delivery") => ({
    claim: (claim: Claim) => apply(callFor("claim", kind, claim)),
    finish: async (claim: Claim) => void (await apply(callFor("finish", kind, claim))),
    release: async (claim: Claim) => void (await apply(callFor("release", kind, claim))),
  });
  const renew = async (claim: RunClaim) => (await apply(callFor("renew", "run", claim))) === "claimed";
  return { occurrences: { ...store("run"), renew }, replay: store("delivery") };
}

const LETTERS: Record<string, Answer> = { c: "claimed", b: "busy", f: "finished" };

/** Reads a server's reply to a batch: one letter for each call. Any other letter is that call's failure. */
export const answersFrom = (letters: string, failure = "The store gave no answer."): (Answer | Error)[] =>
  Array.from(letters, (letter) => LETTERS[letter] ?? new CallbackError("store_unavailable", failure));
