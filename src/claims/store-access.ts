import { type Events, emit, type OnEvent } from "../support/events.js";
import { checkStore } from "../support/options.js";
import { ignore, type MaybePromise, timedOut, withTimeout } from "../support/time.js";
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

/** The stores as one request or job uses them, with its events. */
export interface StoreAccess extends Events {
  stores: SomeStores;
  /** Set if the stores are as one of our factories made them. */
  backend: Backend | undefined;
  unrecorded: Unrecorded;
  /** The time limit of each call. */
  storeTimeoutMs: number;
  inBackground: InBackground;
}

/** Starts one request's or job's use of the stores. */
export const accessTo = (
  stores: SomeStores,
  onEvent?: OnEvent,
  storeTimeoutMs = STORE_TIMEOUT_MS,
  inBackground: InBackground = ignore,
): StoreAccess => ({
  onEvent,
  known: {},
  secrets: [],
  stores,
  backend: backendOf(stores),
  unrecorded: unrecordedFor(stores.occurrences ?? stores.replay),
  storeTimeoutMs,
  inBackground,
});

/** An owner for a new claim. A user's own store gets a plain UUID, which may be its column's type. */
export const newOwner = ({ backend }: StoreAccess): string =>
  backend ? describedOwner() : crypto.randomUUID();

/** Tells the user of a failed call that does not decide the answer. */
export function emitFault(access: StoreAccess, operation: Exclude<Operation, "claim">, error: unknown): void {
  emit(access, { code: `${operation}_failed`, message: `The store failed to ${operation} a claim.`, error });
}

/**
 * Applies a call in time, or fails. A pair is one round trip where the backend allows, and else two in order.
 * A `background` claim is for work that is already going on, so it is not undone if it lands late.
 */
export function send(access: StoreAccess, call: Call, background?: boolean): MaybePromise<Reply> {
  const { stores, backend, storeTimeoutMs } = access;
  const apply = (whole: Call) => (backend ? backend.apply(whole) : applyThroughStores(stores, whole));

  function sendWhole(whole: Call): MaybePromise<Reply> {
    const reply = apply(whole);
    return withTimeout(storeTimeoutMs, reply, background, () => {
      // A claim that has timed out may still land, and would then keep its retry out for a whole lease.
      const release = () => apply({ ...whole, operation: "release" });
      if (startsWork(whole) && !background) Promise.resolve(reply).then(release, release).catch(ignore);
      return timedOut(storeTimeoutMs);
    });
  }

  if (backend?.pairs) return sendWhole(call);
  return applyInOrder(sendWhole, call, (operation, error) => emitFault(access, operation, error));
}
