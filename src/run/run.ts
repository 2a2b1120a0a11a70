// A run whose claims are held, and the states that it goes through:
//
//   validating → handling → settled                                    the handler returned or threw
//                         → handedOff                                  defer()
//                         → working (background | awaited) → settled   defer(work)
//   any state → settled                                                bad data, or the user reported by hand
//
// A settled run starts no work. Its success is final; its failure can still become a success, if the work is
// then shown to have finished. A queue worker's job is working, then settled.
//
// `run-delivery.ts` takes a delivery through these states. Three things go along with them:
//   the lease    held, lost or timed out, whatever the run's state (`claims/lease.ts`)
//   the witness  the record in the user's transaction, which overrules how the work ended (`witness.ts`)
//   doubt        a strict hand-off's mark, which stops redeliveries until a result is known (`claims/doubt.ts`)
import { markInDoubt } from "../claims/doubt.js";
import type { Claims } from "../claims/held-claims.js";
import { Lease } from "../claims/lease.js";
import type { RunClaim } from "../claims/stores.js";
import { isSuccess, type Outcome } from "../protocol/outcomes.js";
import { CallbackError, hasCode } from "../support/errors.js";
import { ignore } from "../support/time.js";
import { nextTurn } from "../support/turn.js";
import { isTurnSpent } from "./pace.js";
import { type Settlement, settleClaims } from "./settle.js";
import { resultByWitness, type Witness, witnessOfCopy } from "./witness.js";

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
  /** The owner that the run's completion names, once it is meant for a worker. */
  handOffOwner: string | undefined;
  readonly #claims: Claims;
  /** Resolves when the mark of doubt is written, with whether this hand-off alone caused it. */
  #marked: Promise<boolean> | undefined;

  constructor({ claim, claims, maxRunMs, handOffOwner }: RunStart) {
    this.claim = claim;
    this.lease = new Lease(claims, maxRunMs);
    this.handOffOwner = handOffOwner;
    this.#claims = claims;
    if (handOffOwner && claim.strictOnceOnly) this.#marked = Promise.resolve(true);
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
  async perform(work: () => unknown, onError: (error: unknown) => void = ignore): Promise<Outcome> {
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
    this.lease.postponeTimeout(untilDeadlineMs);
    if (work) return;

    // A worker may start as soon as the handler has queued the job, so none of this waits for it to return.
    this.handOffOwner = this.claim.owner;
    this.lease.expectTakeover();
    if (this.claim.strictOnceOnly) this.#marked = markInDoubt(this.#claims);
  }

  /** Leaves the run to a worker elsewhere. */
  async handOff({ deadline }: Deferral): Promise<void> {
    this.enter({ name: "handedOff" });
    await this.#marked;
    if (this.state.name === "settled") return;

    // One last renewal. A worker may report "failed" straight to Greatwait, and that retry must be able to run.
    this.lease.stop();
    const { leaseMs, strictOnceOnly } = this.claim;
    const lastLeaseMs = Math.max(leaseMs, strictOnceOnly ? Math.floor(deadline - performance.now()) : 0);
    await this.#claims.renew(lastLeaseMs).catch((error) => this.#claims.access.fault("renew", error));
  }

  /** Settles the run with how its work ended, or with a report that the user sends by hand. */
  settle(ended: Outcome, by: "work" | "hand" = "work"): Promise<Settlement> {
    const earlier = this.state.name === "settled" ? this.state.settlement : undefined;
    const settlement = this.#decide(ended, by === "hand", earlier);
    this.state = { name: "settled", settlement };
    return settlement;
  }

  #reasonToWait(): Promise<void> | undefined {
    if (isTurnSpent()) return nextTurn();
    // After a blocked event loop, the renewal that is on its way decides whether the lease is lost.
    const { lease } = this;
    return lease.renewal && lease.hasRunOut && lease.state.name === "held" ? lease.renewal : undefined;
  }

  async #decide(ended: Outcome, byHand: boolean, pending?: Promise<Settlement>): Promise<Settlement> {
    this.lease.keepForRecord();
    const witness = this.witness ?? witnessOfCopy(this.handOffOwner ?? this.claim.owner);
    const earlier = pending && (await pending);
    const mayHaveFinishedSince = witness || (byHand && isSuccess(ended));
    if (earlier && (isSuccess(earlier.result) || !mayHaveFinishedSince)) return earlier;

    const result = witness ? await resultByWitness(witness, ended, this.#claims.access.timeoutMs) : ended;
    // A handler that throws after defer() cancels its own hand-off, but says nothing of an earlier one.
    const endsDoubt = this.#marked?.then((isOwnMark) => isOwnMark || byHand);
    return { result, recorded: settleClaims({ claims: this.#claims, lease: this.lease, endsDoubt }, result) };
  }
}
