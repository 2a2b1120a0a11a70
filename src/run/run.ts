// A run whose claims are held, and the states that it goes through:
//
//   validating → handling → settled                                    the handler returned or threw
//                         → handedOff                                  defer()
//                         → working (background | awaited) → settled   defer(work)
//   any state → settled                                                bad data, or the user reported by hand
//
// A settled run starts no work. Its success is final; its failure can still become a success, if the work is
// then shown to have finished. A run that is handed off stays so, unless its result is reported in this process.
// A queue worker's job goes straight to working.
//
// `run-delivery.ts` takes a delivery through these states. Three things go along with them:
//   the lease    held, lost or timed out, whatever the run's state (`claims/lease.ts`)
//   the witness  the record in the user's transaction, which overrules how the work ended (`witness.ts`)
//   doubt        a strict hand-off's mark, which stops redeliveries until a result is known (`claims/doubt.ts`)
import { type Call, claimIdOf } from "../claims/backend.js";
import { markInDoubt } from "../claims/doubt.js";
import { renewRun } from "../claims/held-claims.js";
import { holdLease } from "../claims/lease.js";
import { emitFault, type StoreAccess } from "../claims/store-access.js";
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
  | { name: "working" }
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

/** Step 11: work under a lease, and its settlement. Of the functions below, only `defer` throws or rejects. */
export interface Run extends Required<Held> {
  state: RunState;
  /** Set by `finishInTransaction`. */
  witness?: Witness;
  handOff?: HandOff;
}

/** Starts the run of claims that were sent at `claimedAt`, on `performance.now()`, and are now held. */
export const startRun = (access: StoreAccess, call: Call, claimedAt: number, maxRunMs: number): Run => ({
  access,
  call,
  lease: holdLease(access, call, claimedAt, maxRunMs),
  state: { name: "validating" },
});

/** The same for every try of a run. */
export const idempotencyKeyOf = ({ id, redeliveryAttempt, strictOnceOnly }: Call): string =>
  claimIdOf(id) + (redeliveryAttempt && !strictOnceOnly ? `:r${redeliveryAttempt}` : "");

/** Whether the run has a result, or is about to. */
export const isSettled = (run: Run): boolean => run.state.name === "settled";

/** Moves on, unless the run is settled. */
export function enter(run: Run, state: Exclude<RunState, { name: "settled" }>): void {
  if (!isSettled(run)) run.state = state;
}

/** Does the user's work, and says how it ended. A settled run starts none, nor does one without its lease. */
export async function perform(
  run: Run,
  work: () => unknown,
  onError?: (error: unknown) => void,
): Promise<Outcome> {
  const { lease } = run;
  const reasonToWait = () => waitIfTurnIsSpent() ?? lease.ensure(0);
  try {
    // Renew if half of the lease is gone, as this work may block the event loop. Then wait until the turn has room
    // and the lease is live. Nothing may be awaited after that check, or other work could block in between.
    for (let wait = lease.ensure(1 / 2) ?? reasonToWait(); wait; wait = reasonToWait()) await wait;
    if (isSettled(run)) return failureOf();
    await work();
    lease.throwIfAborted();
    return FINISHED;
  } catch (error) {
    onError?.(error);
    return failureOf(error);
  }
}

/** Notes what the handler wants done once it has returned. The lease is kept at least until the deadline. */
export function defer(run: Run, work: Deferral["work"], untilDeadlineMs: number): void {
  const { access, call, lease, state } = run;
  const isWork = work === undefined || typeof work === "function";
  if (state.name !== "handling" || state.deferral || !isWork) {
    throw new CallbackError(
      "invalid_defer",
      "defer() must be called once, in the handler, with a function or nothing.",
    );
  }
  const deadline = performance.now() + untilDeadlineMs;
  state.deferral = { work, deadline };
  lease.defer(deadline, !work);
  // A worker may start as soon as the handler has queued the job, so this does not wait for it to return.
  if (!work)
    run.handOff = { owner: call.owner, marked: call.strictOnceOnly ? markInDoubt(access, call) : undefined };
}

/** Leaves the run to a worker elsewhere. */
export async function leaveToWorker(run: Run, { deadline }: Deferral): Promise<void> {
  const { access, call, lease } = run;
  enter(run, { name: "handedOff" });
  await run.handOff?.marked;
  if (isSettled(run)) return;

  // One last renewal. A worker may report "failed" straight to Greatwait, and that retry must be able to run.
  lease.stop();
  const leaseMs = Math.max(call.leaseMs, call.strictOnceOnly ? Math.floor(deadline - performance.now()) : 0);
  await renewRun(access, { ...call, leaseMs }).catch((error) => emitFault(access, "renew", error));
}

/** Settles the run with how its work ended, or with a report that the user sends by hand. */
export function settle(run: Run, ended: Outcome, by?: "hand"): Promise<Settlement> {
  const settlement = decide(run, ended, by === "hand");
  run.state = { name: "settled", settlement };
  return settlement;
}

async function decide(run: Run, ended: Outcome, byHand: boolean): Promise<Settlement> {
  const { access, call, lease, state, handOff } = run;
  lease.keepForRecord();
  const witness = run.witness ?? witnessOfCopy((handOff ?? call).owner);
  // `state` is still the one before this settlement. If that was settled too, it usually stands.
  const earlier = state.name === "settled" && (await state.settlement);
  const mayHaveFinishedSince = witness || (byHand && isSuccess(ended));
  if (earlier && (isSuccess(earlier.result) || !mayHaveFinishedSince)) return earlier;

  const result = witness ? await witness(ended, access.storeTimeoutMs) : ended;
  // A handler that throws after defer() cancels its own hand-off, but says nothing of an earlier one.
  const endsDoubt = handOff?.marked?.then((isOwnMark) => isOwnMark || byHand);
  return { result, recorded: settleClaims(run, result, endsDoubt) };
}
