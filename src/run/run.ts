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
import type { Call } from "../claims/backend.js";
import { markInDoubt } from "../claims/doubt.js";
import { renewRun } from "../claims/held-claims.js";
import type { Lease } from "../claims/lease.js";
import { emitFault, type StoreAccess } from "../claims/store-access.js";
import type { RunClaim } from "../claims/stores.js";
import { isSuccess, type Outcome, refuse } from "../protocol/outcomes.js";
import { CallbackError, hasCode } from "../support/errors.js";
import { waitIfTurnIsSpent } from "./pace.js";
import { type Held, type Settlement, settleClaims } from "./settle.js";
import { type Witness, witnessOfCopy } from "./witness.js";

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

/** The hand-off that a run has made, or that a queue worker's run has taken over. */
export interface HandOff {
  /** The owner that its completion names. */
  owner: string;
  /** For a strict run. Resolves when the mark of doubt is written, with whether this hand-off alone caused it. */
  marked: Promise<boolean> | undefined;
}

/** The result of work that returned. */
export const FINISHED: Outcome = { code: "handled", message: "The work finished." };

/** The result of work that did not finish. */
const failureOf = (error?: unknown): Outcome =>
  hasCode(error, "failed_permanently")
    ? refuse("failed_permanently", "The work failed for good.", error)
    : refuse("handler_failed", "The work failed.", error);

/** The same for every try of a run. */
export const idempotencyKeyOf = ({ id, redeliveryAttempt, strictOnceOnly }: RunClaim): string =>
  redeliveryAttempt && !strictOnceOnly ? `${id}:r${redeliveryAttempt}` : id;

/** Step 11: work under a lease, and its settlement. No method but `defer` throws or rejects. */
export class Run implements Held {
  state: RunState = { name: "validating" };
  /** Set by `finishInTransaction`. */
  witness: Witness | undefined;
  handOff: HandOff | undefined;
  readonly access: StoreAccess;
  readonly claim: RunClaim;
  readonly call: Call;
  readonly lease: Lease;

  constructor(access: StoreAccess, claim: RunClaim, call: Call, lease: Lease) {
    this.access = access;
    this.claim = claim;
    this.call = call;
    this.lease = lease;
  }

  /** Its settlement, once it is settled. */
  get settlement(): Promise<Settlement> | undefined {
    return this.state.name === "settled" ? this.state.settlement : undefined;
  }

  /** Moves on, unless the run is settled. */
  enter(state: Exclude<RunState, { name: "settled" }>): void {
    if (!this.settlement) this.state = state;
  }

  /** Does the user's work, and says how it ended. A settled run starts none, nor does one without its lease. */
  async perform(work: () => unknown, onError?: (error: unknown) => void): Promise<Outcome> {
    const reasonToWait = () => waitIfTurnIsSpent() ?? this.lease.pendingVerdict();
    const renewal = !this.settlement && this.lease.catchUp();
    // Nothing may be awaited between the last check and the work, or other work could block in between.
    for (let wait = renewal || reasonToWait(); wait; wait = reasonToWait()) await wait;
    if (this.settlement) return failureOf();
    try {
      await this.lease.cover(work);
      return FINISHED;
    } catch (error) {
      onError?.(error);
      return failureOf(error);
    }
  }

  /** Notes what the handler wants done once it has returned. The lease is kept at least until the deadline. */
  defer(work: Deferral["work"], untilDeadlineMs: number): void {
    const isWork = work === undefined || typeof work === "function";
    if (this.state.name !== "handling" || this.state.deferral || !isWork) {
      throw new CallbackError(
        "invalid_defer",
        "defer() must be called once, in the handler, with a function or nothing.",
      );
    }
    this.state = { name: "handling", deferral: { work, deadline: performance.now() + untilDeadlineMs } };
    this.lease.defer(untilDeadlineMs, !work);
    if (work) return;

    // A worker may start as soon as the handler has queued the job, so this does not wait for it to return.
    const { access, call } = this;
    this.handOff = { owner: call.owner, marked: call.strictOnceOnly ? markInDoubt(access, call) : undefined };
  }

  /** Leaves the run to a worker elsewhere. */
  async leave({ deadline }: Deferral): Promise<void> {
    this.enter({ name: "handedOff" });
    await this.handOff?.marked;
    if (this.settlement) return;

    // One last renewal. A worker may report "failed" straight to Greatwait, and that retry must be able to run.
    this.lease.stop();
    const { access, call } = this;
    const leaseMs = Math.max(
      call.leaseMs,
      call.strictOnceOnly ? Math.floor(deadline - performance.now()) : 0,
    );
    await renewRun(access, { ...call, leaseMs }).catch((error) => emitFault(access, "renew", error));
  }

  /** Settles the run with how its work ended, or with a report that the user sends by hand. */
  settle(ended: Outcome, by?: "hand"): Promise<Settlement> {
    const settlement = this.#decide(ended, by === "hand", this.settlement);
    this.state = { name: "settled", settlement };
    return settlement;
  }

  async #decide(ended: Outcome, byHand: boolean, pending?: Promise<Settlement>): Promise<Settlement> {
    this.lease.keepForRecord();
    const witness = this.witness ?? witnessOfCopy((this.handOff ?? this.call).owner);
    const earlier = pending && (await pending);
    const mayHaveFinishedSince = witness || (byHand && isSuccess(ended));
    if (earlier && (isSuccess(earlier.result) || !mayHaveFinishedSince)) return earlier;

    const result = witness ? await witness(ended, this.access.timeoutMs) : ended;
    // A handler that throws after defer() cancels its own hand-off, but says nothing of an earlier one.
    const endsDoubt = this.handOff?.marked?.then((isOwnMark) => isOwnMark || byHand);
    return { result, recorded: settleClaims(this, result, endsDoubt) };
  }
}
