import { type Events, emit } from "../support/events.js";
import { checkStore } from "../support/options.js";
import { ignore, type MaybePromise, timedOut, type WaitOptions, withTimeout } from "../support/time.js";
import { type Backend, type Call, type Operation, type Reply, startsWork } from "./backend.js";
import { describedOwner } from "./ids.js";
import { applyInOrder } from "./in-order.js";
import { STORE_TIMEOUT_MS } from "./limits.js";
import { backendOf } from "./shipped.js";
import type { CallbackStores } from "./stores.js";
import { applyThroughStores, type SomeStores } from "./through-stores.js";
import { type Unrecorded, unrecordedFor } from "./unrecorded.js";

/** Throws `invalid_option` unless these are the two stores. */
export function checkStores(stores: CallbackStores | undefined, prefix = ""): asserts stores {
  checkStore(stores?.replay, `${prefix}replay`);
  checkStore(stores?.occurrences, `${prefix}occurrences`, "renew");
}

/** Takes work that goes on after the answer, so that `drain()` and the host's `waitUntil` cover it. */
export type InBackground = (work: Promise<void>) => void;

/** The stores as one request or job uses them. */
export interface StoreAccess {
  backend: Pick<Backend, "apply"> & Partial<Backend>;
  /** A new owner, for its claims. */
  owner: string;
  unrecorded: Unrecorded;
  /** The time limit of each call. */
  timeoutMs: number;
  events: Events;
  inBackground: InBackground;
}

/** Starts one request's or job's use of the stores. */
export function accessTo(
  stores: SomeStores,
  events: Events,
  timeoutMs = STORE_TIMEOUT_MS,
  inBackground: InBackground = ignore,
): StoreAccess {
  const shipped = backendOf(stores);
  return {
    backend: shipped ?? { apply: (call) => applyThroughStores(stores, call) },
    // A user's own store gets a plain UUID, which may be its column's type.
    owner: shipped ? describedOwner() : crypto.randomUUID(),
    unrecorded: unrecordedFor(stores.occurrences ?? stores.replay),
    timeoutMs,
    events,
    inBackground,
  };
}

/** Tells the user of a failed call that does not decide the answer. */
export function emitFault(
  { events }: StoreAccess,
  operation: Exclude<Operation, "claim">,
  error: unknown,
): void {
  emit(events, { code: `${operation}_failed`, message: `The store failed to ${operation} a claim.`, error });
}

/** Applies a call in time, or fails. A pair is one round trip where the backend allows, and else two in order. */
export function send(access: StoreAccess, call: Call, options?: WaitOptions): MaybePromise<Reply> {
  const { backend, timeoutMs } = access;

  function sendWhole(whole: Call): MaybePromise<Reply> {
    const reply = backend.apply(whole);
    if (!startsWork(whole) || options?.background) return withTimeout(timeoutMs, reply, options);
    // A claim that has timed out may still land, and would then keep its retry out for a whole lease.
    const release = () => backend.apply({ ...whole, operation: "release" });
    function onTimeout(): Error {
      Promise.resolve(reply).then(release, release).catch(ignore);
      return timedOut(timeoutMs);
    }
    return withTimeout(timeoutMs, reply, { onTimeout });
  }

  if (backend.pairs) return sendWhole(call);
  return applyInOrder(sendWhole, call, (operation, error) => emitFault(access, operation, error));
}
