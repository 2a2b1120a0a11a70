import type { Emit } from "./events.js";
import { checkOption } from "./options.js";
import type { Outcome } from "./protocol/outcomes.js";
import { REPLAY_WINDOW_MS } from "./protocol/timestamp.js";
import type { Claim, ClaimResult, ReplayStore } from "./stores/interfaces.js";
import { ignore, type MaybePromise, sleep, waitUpTo, within } from "./time.js";

/** How long a call to a store or the key resolver may take, unless set. */
export const STORE_TIMEOUT_MS = 5000;

const FINISH_TRIES = 3;
const RESULTS = ["claimed", "busy", "finished"];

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

/** One claim in one store, with the rules for a store that fails or stalls. No method rejects. */
export interface StoreClaim {
  id: string;
  owner: string;
  /** Asks for the claim. If the store fails, `held` is released too. */
  claim(held?: StoreClaim): Promise<ClaimResult | Outcome>;
  /** Records the finish, trying a few times. Never releases: that would invite a second run. */
  finish(): Promise<void>;
  /** Gives the claim up, so that a retry can run. */
  release(): Promise<void>;
}

/** Binds a claim to its store. */
export function storeClaim<C extends Claim>(
  store: ReplayStore<C>,
  claim: C,
  timeoutMs: number,
  emit: Emit,
): StoreClaim {
  return {
    id: claim.id,
    owner: claim.owner,

    async claim(held) {
      let answer: MaybePromise<ClaimResult> | undefined;
      try {
        answer = store.claim(claim);
        const result = await within(timeoutMs, answer);
        checkOption(RESULTS.includes(result), "A store's answer", "claimed, busy or finished");
        return result;
      } catch (error) {
        // The claim may have landed without a reply, or may land yet: undo it once the store has answered.
        const undo = () => store.release(claim);
        const undone = Promise.resolve(answer).then(undo, undo).catch(ignore);
        // A failing store gets only a moment to tidy up, or the 503 would take a second timeout.
        await waitUpTo(timeoutMs / 50, Promise.all([undone, held?.release()]));
        return { code: "store_unavailable", message: "A store failed or timed out.", error };
      }
    },

    async finish() {
      for (let tries = 1; ; tries++) {
        try {
          return await within(timeoutMs, store.finish(claim));
        } catch (error) {
          if (tries === FINISH_TRIES) {
            return emit({
              code: "finish_failed",
              message: "A store failed to record the work. It may run again.",
              error,
            });
          }
          await sleep(tries * 100);
        }
      }
    },

    async release() {
      try {
        await within(timeoutMs, store.release(claim));
      } catch (error) {
        emit({ code: "release_failed", message: "A store failed to release the lease.", error });
      }
    },
  };
}

/** Finishes or releases both claims together, so that a batching store needs one round trip. */
export async function settleClaims(run: StoreClaim, delivery: StoreClaim, succeeded: boolean): Promise<void> {
  const operation = succeeded ? "finish" : "release";
  const first = run[operation]();
  await delivery[operation]();
  await first;
}
