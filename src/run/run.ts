// A run whose claims are held, and the states that it goes through:
//
//   validating → handling → settled                                  the handler returned or threw
//                         → handedOff                                defer()
//                         → working (background | awaited) → settled defer(work)
//   any state → settled                                              the user reported by hand
//
// `run-delivery.ts` takes a delivery through them. A queue worker's job is working, then settled.
import { clearDoubt, markInDoubt } from "../claims/doubt.js";
import type { Claims } from "../claims/held-claims.js";
import { Lease } from "../claims/lease.js";
import type { RunClaim } from "../claims/stores.js";
import { isSuccess, type Outcome } from "../protocol/outcomes.js";
import { CallbackError, hasCode } from "../support/errors.js";
import { ignore } from "../support/time.js";
import { nextTurn } from "../support/turn.js";
import { isTurnSpent } from "./pace.js";
import { record, type Settlement } from "./settle.js";
import { testify, type Witness, witnessOfCopy } from "./witness.js";

/** What a handler asked for by calling `defer`. */
export interface Deferral {
  /** Unset for a hand-off. */
  work: (() => unknown) | undefined;
  /** The completion's deadline, on `performance.now()`. */
  deadline: number;
}

/** Where a run stands. */
export type RunState =
  | { name: "validating" }
  | { name: "handling"; deferral?: Deferral }
  | { name: "handedOff" }
  | { name: "working"; mode: "background" | "awaited" }
  | { name: "settled"; settlement: Promise<Settlement> };

/** What a run starts from. */
export interface RunStart {
  claim: RunClaim;
  claims: Claims;
  maxRunMs: number;
  /** For a queue worker's run: the owner of the hand-off that it took over. */
  handOffOwner?: string;
}

/** The result of work that returned. */
export const FINISHED: Outcome = { code: "handled", message: "The work finished." };

/** The result of work that did not finish. */
export const FAILED: Outcome = { code: "handler_failed", message: "The work failed." };

/** The result of work that threw. */
function failureOf(error: unknown): Outcome {
  if (!hasCode(error, "failed_permanently")) return { ...FAILED, error };
  return { code: "failed_permanently", message: "The work failed for good.", error };
}

/** Step 11: work under a lease, and its settlement. No method but `defer` throws or rejects. */
export class Run {
  state: RunState = { name: "validating" };
  /** Set by `finishInTransaction`. */
  witness: Witness | undefined;
  readonly claim: RunClaim;
  readonly lease: Lease;
  readonly #claims: Claims;
  /** The owner that the run's completion names, once the run has been handed off. */
  #handOffOwner: string | undefined;

  constructor({ claim, claims, maxRunMs, handOffOwner }: RunStart) {
    this.claim = claim;
    this.lease = new Lease(claims, maxRunMs);
    this.#claims = claims;
    this.#handOffOwner = handOffOwner;
  }

  /** The same for every try of this run. */
  get idempotencyKey(): string {
    const { id, redeliveryAttempt, strictOnceOnly } = this.claim;
    return redeliveryAttempt && !strictOnceOnly ? `${id}:r${redeliveryAttempt}` : id;
  }

  /** Moves on, unless the run is settled. */
  enter(state: Exclude<RunState, { name: "settled" }>): void {
    if (this.state.name !== "settled") this.state = state;
  }

  /** Does the user's work, and says how it ended. A settled run starts none, nor does one without its lease. */
  async attempt(work: () => unknown, onError: (error: unknown) => void = ignore): Promise<Outcome> {
    const renewal = this.state.name !== "settled" && this.lease.catchUp();
    if (renewal) await renewal;
    // Nothing may be awaited between these checks and the work, or other work could block in between.
    for (let wait = this.#reasonToWait(); wait; wait = this.#reasonToWait()) await wait;
    if (this.state.name === "settled") return FAILED;
    try {
      this.lease.throwUnlessHeld();
      await work();
      this.lease.throwIfAborted();
      return FINISHED;
    } catch (error) {
      onError(error);
      return failureOf(error);
    }
  }

  /** Notes what the handler wants done once it has returned. The lease is kept at least until the deadline. */
  defer(work: Deferral["work"], untilDeadlineMs: number): void {
    const isWork = work === undefined || typeof work === "function";
    if (this.state.name !== "handling" || this.state.deferral || !isWork) {
      const message = "defer() must be called once, in the handler, with a function or nothing.";
      throw new CallbackError("invalid_defer", message);
    }
    this.state = { name: "handling", deferral: { work, deadline: performance.now() + untilDeadlineMs } };
    this.lease.allow(untilDeadlineMs);
    if (!work) this.lease.expectTakeover();
  }

  /** Leaves the run to a worker elsewhere. */
  async handOff({ deadline }: Deferral): Promise<void> {
    const { owner, leaseMs, strictOnceOnly } = this.claim;
    this.enter({ name: "handedOff" });
    this.#handOffOwner = owner;
    if (strictOnceOnly) await markInDoubt(this.#claims);
    if (this.state.name !== "settled") this.lease.stop();

    try {
      // The last renewal. A worker may report "failed" straight to Greatwait, and that retry must be able to run.
      const lastLeaseMs = Math.max(leaseMs, strictOnceOnly ? Math.floor(deadline - performance.now()) : 0);
      const stillOurs = await this.#claims.renew(lastLeaseMs);
      // A quick worker came through the stores before the mark was there, so it may not have removed it.
      if (strictOnceOnly && !stillOurs && !this.lease.hasRunOut) await clearDoubt(this.#claims);
    } catch (error) {
      this.#claims.renewalFailed(error);
    }
  }

  /** Settles the run with how its work ended, unless it is settled already. */
  settle(ended: Outcome): Promise<Settlement> {
    return this.#settle(ended, false);
  }

  /** Settles the run for a report that the user sends. Work that has finished counts even after a failure. */
  settleByHand(reported: Outcome): Promise<Settlement> {
    return this.#settle(reported, isSuccess(reported));
  }

  #reasonToWait(): Promise<void> | undefined {
    if (isTurnSpent()) return nextTurn();
    // After a blocked event loop, the renewal that is on its way decides whether the lease is lost.
    return this.lease.renewal && this.lease.hasRunOut && this.lease.state.name === "held"
      ? this.lease.renewal
      : undefined;
  }

  #settle(ended: Outcome, overridesFailure: boolean): Promise<Settlement> {
    const earlier = this.state.name === "settled" ? this.state.settlement : undefined;
    const settlement = this.#decide(ended, earlier, overridesFailure);
    this.state = { name: "settled", settlement };
    return settlement;
  }

  async #decide(
    ended: Outcome,
    pending: Promise<Settlement> | undefined,
    overridesFailure: boolean,
  ): Promise<Settlement> {
    this.lease.keepForRecord();
    const witness = this.witness ?? witnessOfCopy(this.#handOffOwner ?? this.claim.owner);
    const earlier = pending && (await pending);
    // A success is final. A failure stands unless the work has since been shown to have finished.
    if (earlier && (isSuccess(earlier.result) || !(overridesFailure || witness))) return earlier;

    const result = witness ? await testify(witness, ended, this.#claims.ledger.timeoutMs) : ended;
    const held = { claims: this.#claims, lease: this.lease, handedOff: this.#handOffOwner !== undefined };
    return { result, recorded: record(held, result) };
  }
}
