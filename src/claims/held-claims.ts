import type { Outcome } from "../protocol/outcomes.js";
import { REPLAY_WINDOW_MS } from "../protocol/timestamp.js";
import type { Emit } from "../support/events.js";
import { checkOption } from "../support/options.js";
import { ignore, isPromise, type MaybePromise, sleep, tryWithin, waitUpTo } from "../support/time.js";
import type { Claim, ClaimResult, ReplayStore } from "./stores.js";

/** How long a call to a store or the key resolver may take, unless set. */
export const STORE_TIMEOUT_MS = 5000;

// Spread over about three seconds, to outlast a short restart. Even if each stalls, the last is within the lease.
const FINISH_TRIES = 4;

/** An id as the stores see it. Ids hold no colon, so two namespaces can never collide. */
export const claimId = (namespace: string | undefined, id: string): string =>
  namespace ? `${namespace}:${id}` : id;

/** The claim on a delivery id. It needs no renewal: it outlasts the delivery's freshness. */
export const deliveryClaim = (id: string, owner: string): Claim => ({
  id,
  owner,
  leaseMs: REPLAY_WINDOW_MS,
  retainMs: REPLAY_WINDOW_MS,
});

/** A write under way. A synchronous store's is done at once, and is no promise. */
export type Pending = MaybePromise<void>;

/** One claim in one store, with the rules for a store that fails or stalls. No method throws or rejects. */
export interface StoreClaim {
  id: string;
  owner: string;
  /** Asks for the claim. If the store fails, `held` is released too. */
  claim(held?: StoreClaim): MaybePromise<ClaimResult | Outcome>;
  /** Extends a run's lease. Gives the store's answer, or nothing if the store failed. */
  renew(leaseMs: number): MaybePromise<unknown>;
  /** Records the finish, trying a few times. Never releases: that would invite a second run. */
  finish(tries?: number): Pending;
  /** Gives the claim up, so that a retry can run. */
  release(): Pending;
}

function checked(result: ClaimResult): ClaimResult {
  const valid = result === "claimed" || result === "busy" || result === "finished";
  checkOption(valid, "The store's result", "claimed, busy or finished");
  return result;
}

const fault = (emit: Emit, operation: "renew" | "finish" | "release") => (error: unknown) =>
  emit({
    code: `${operation}_failed`,
    message: `The store failed to ${operation} a claim. Check the store.`,
    error,
  });

/** Binds a claim to its store. */
export function storeClaim<C extends Claim>(
  store: ReplayStore<C>,
  claim: C,
  timeoutMs: number,
  emit: Emit,
): StoreClaim {
  const self: StoreClaim = {
    id: claim.id,
    owner: claim.owner,

    claim(held) {
      let answer: MaybePromise<ClaimResult> | undefined;
      async function undo(error: unknown): Promise<Outcome> {
        // The claim may have landed without a reply, or may land yet: release it once the store has answered.
        const release = () => store.release(claim);
        const undone = Promise.resolve(answer).then(release, release).catch(ignore);
        // A failing store gets only a moment to tidy up, or the 503 would take a second timeout.
        await waitUpTo(timeoutMs / 50, Promise.all([undone, held?.release()]));
        return {
          code: "store_unavailable",
          message: "The store failed to take a claim. Check the store.",
          error,
        };
      }
      return tryWithin(timeoutMs, () => (answer = store.claim(claim)), checked, undo);
    },

    renew(leaseMs) {
      const renew = () =>
        (store as ReplayStore<C> & { renew(claim: C): unknown }).renew({ ...claim, leaseMs });
      return tryWithin(timeoutMs, renew, Boolean, fault(emit, "renew"));
    },

    finish(tries = 1) {
      const retry = () => sleep(tries * tries * 200).then(() => self.finish(tries + 1));
      return tryWithin(
        timeoutMs,
        () => store.finish(claim),
        ignore,
        tries < FINISH_TRIES ? retry : fault(emit, "finish"),
      );
    },

    release: () => tryWithin(timeoutMs, () => store.release(claim), ignore, fault(emit, "release")),
  };
  return self;
}

/** Finishes or releases both claims together, so that a batching store needs one round trip. */
export function settleClaims(run: StoreClaim, delivery: StoreClaim, succeeded: boolean): Pending {
  const operation = succeeded ? "finish" : "release";
  const first = run[operation]();
  const second = delivery[operation]();
  return isPromise(first) ? first.then(() => second) : second;
}
