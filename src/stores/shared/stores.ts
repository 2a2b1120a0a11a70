import { type Backend, callFor, type Operation, type RecordKind, type Reply } from "../../claims/backend.js";
import { markShipped } from "../../claims/shipped.js";
import type { CallbackStores, Claim, ClaimResult } from "../../claims/stores.js";
import { ignore, isPromise, type MaybePromise } from "../../support/time.js";
import { type CallbackInspection, type CallbackRunning, inspect, running } from "./inspect.js";

/** The two stores, and the way to look into them. */
export interface InspectableCallbackStores extends CallbackStores {
  /** Says whether an occurrence is running, in doubt or finished. Never writes. */
  inspect(occurrenceId: string, options?: { namespace?: string | undefined }): Promise<CallbackInspection>;
}

/** Stores whose database can also list its records. */
export interface ListableCallbackStores extends InspectableCallbackStores {
  /** The runs that are held now, oldest first: 100, unless `limit` is set. Never writes. */
  running(options?: { limit?: number | undefined }): Promise<CallbackRunning[]>;
}

/** Builds the stores on a backend that cannot list its records. */
export function inspectableStoresOn(backend: Backend): InspectableCallbackStores {
  function method<Result>(operation: Operation, kind: RecordKind, resultOf: (reply: Reply) => Result) {
    return (claim: Claim): MaybePromise<Result> => {
      const reply = backend.apply(callFor(operation, kind, claim));
      // The memory stores are documented to answer at once.
      return isPromise(reply) ? reply.then(resultOf) : resultOf(reply);
    };
  }
  const methodsFor = (kind: RecordKind) => ({
    claim: method("claim", kind, ({ answer }) => answer as ClaimResult),
    finish: method("finish", kind, ignore),
    release: method("release", kind, ignore),
  });
  const renew = method("renew", "run", ({ answer }) => answer === "renewed");

  return {
    occurrences: markShipped({ ...methodsFor("run"), renew }, backend),
    replay: markShipped(methodsFor("delivery"), backend),
    inspect: (occurrenceId, options) => inspect(backend, occurrenceId, options?.namespace),
  };
}

/** Builds the stores on a backend. */
export function storesOn(backend: Required<Backend>): ListableCallbackStores {
  return { ...inspectableStoresOn(backend), running: (options) => running(backend, options?.limit) };
}
