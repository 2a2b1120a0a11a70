import type { CallbackStores, Claim, ClaimResult, RunClaim } from "../../claims/stores.js";
import { CallbackError } from "../../support/errors.js";

/** One operation on one record, as every durable backend takes it. Its id starts with `run:` or `delivery:`. */
export interface Call extends RunClaim {
  operation: "claim" | "renew" | "finish" | "release";
}

/** A backend's answer. A renewal's is "claimed" if it held; a finish's or a release's is not read. */
export type Answer = ClaimResult;

/** Over 3,000 years. It stands in for `Infinity`, which neither JSON nor an integer column holds. */
export const FOREVER_MS = 1e14;

const duration = (ms: number) => Math.min(Math.ceil(ms), FOREVER_MS);

/** Describes an operation. A delivery claim is the simple case of a run claim: automatic and not strict. */
export function callFor(
  operation: Call["operation"],
  kind: "run" | "delivery",
  claim: Claim & Partial<RunClaim>,
): Call {
  return {
    operation,
    id: `${kind}:${claim.id}`,
    owner: claim.owner,
    leaseMs: duration(claim.leaseMs),
    retainMs: duration(claim.retainMs),
    redeliveryAttempt: claim.redeliveryAttempt ?? 0,
    strictOnceOnly: claim.strictOnceOnly ?? false,
  };
}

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

/** Whether a user's client has all of these methods. Clients are told apart by shape, never by class name. */
export const hasMethods = (client: unknown, ...names: string[]): boolean =>
  names.every((name) => typeof Object(client)[name] === "function");

/** Names a client that was refused, for the error's message. */
export const describeClient = (client: unknown): string =>
  typeof client === "object" && client
    ? (client.constructor?.name ?? "object")
    : client === null
      ? "null"
      : typeof client;

const LETTERS: Record<string, Answer> = { c: "claimed", b: "busy", f: "finished" };

/** Reads a server's reply to a batch: one letter for each call. Any other letter is that call's failure. */
export const answersFrom = (letters: string, failure = "The store gave no answer."): (Answer | Error)[] =>
  Array.from(letters, (letter) => LETTERS[letter] ?? new CallbackError("store_unavailable", failure));
