import type { Events } from "../support/events.js";
import { checkStore } from "../support/options.js";
import { ignore, type MaybePromise, type WaitOptions, withTimeout } from "../support/time.js";
import type { Apply, Backend, Call, Operation, Reply } from "./backend.js";
import { DOUBT_OWNER, describedOwner } from "./ids.js";
import { applyInOrder } from "./in-order.js";
import { backendOf } from "./shipped.js";
import type { CallbackStores } from "./stores.js";
import { applyThroughStores, type SomeStores } from "./through-stores.js";
import { type Unrecorded, unrecordedFor } from "./unrecorded.js";

/** How long a call to a store or the key resolver may take, unless set. */
export const STORE_TIMEOUT_MS = 5000;

/** Throws `invalid_option` unless these are the two stores. */
export function checkStores(stores: CallbackStores | undefined, prefix = ""): asserts stores {
  checkStore(stores?.replay, `${prefix}replay`);
  checkStore(stores?.occurrences, `${prefix}occurrences`, "renew");
}

/** The stores as one request or job uses them: every call has a time limit, and any stores take pairs. */
export class StoreAccess {
  readonly timeoutMs: number;
  readonly events: Events;
  readonly unrecorded: Unrecorded;
  readonly #backend: Backend | undefined;
  readonly #apply: Apply;

  constructor(stores: SomeStores, timeoutMs: number, events: Events) {
    const backend = stores.occurrences && backendOf(stores as CallbackStores);
    this.timeoutMs = timeoutMs;
    this.events = events;
    this.unrecorded = unrecordedFor(stores.occurrences ?? stores.replay);
    this.#backend = backend;
    this.#apply = backend ? (call) => backend.apply(call) : (call) => applyThroughStores(stores, call);
  }

  /** An owner for a new claim. A user's own store gets a plain UUID, which may be its column's type. */
  newOwner(): string {
    return this.#backend ? describedOwner() : crypto.randomUUID();
  }

  /** Applies a call, or fails. A pair is one round trip where the backend allows, and two in order elsewhere. */
  send(call: Call, options?: WaitOptions): MaybePromise<Reply> {
    if (this.#backend?.pairs) return this.#sendWhole(call, options);
    return applyInOrder(
      (half) => this.#sendWhole(half, options),
      call,
      (operation, error) => this.fault(operation, error),
    );
  }

  /** Tells the user of a failed call that does not decide the answer. */
  fault(operation: Exclude<Operation, "claim">, error: unknown): void {
    this.events.emit({
      code: `${operation}_failed`,
      message: `The store failed to ${operation} a claim.`,
      error,
    });
  }

  #sendWhole(call: Call, options?: WaitOptions): MaybePromise<Reply> {
    const reply = this.#apply(call);
    const isForNewWork = call.operation === "claim" && call.owner !== DOUBT_OWNER && !options?.background;
    if (!isForNewWork) return withTimeout(this.timeoutMs, reply, options);

    // A claim that has timed out may still land, and would then keep its retry out for a whole lease.
    const release = () => this.#apply({ ...call, operation: "release" });
    const onTimeout = () => Promise.resolve(reply).then(release, release).catch(ignore);
    return withTimeout(this.timeoutMs, reply, { onTimeout });
  }
}
