// The guarantees, stated once. The simulation reports what happens; this says what must never.
// A blocked process runs ahead of the others, so whatever compares two processes waits for `checkHistory`.

/** How soon after a failed call a process is expected to have tried again: a second, and a late timeout's grace. */
const RETRY_MS = 1300;

/** Long enough for a few round trips, when nothing goes wrong. */
const RACE_MS = 50;

/**
 * Whether, at this time, a process had been frozen or cut off from the store for as long as a lease can bear.
 * Renewal is due after a third of a lease, so that is the other two thirds.
 */
function wasOutOfTouch(process, time, leaseMs) {
  const troubles = process.troubles.filter(({ from }) => from <= time).sort((a, b) => b.until - a.until);
  let since = time;
  let isExcusable = false;
  for (const { from, until, cause } of troubles) {
    if (until + RETRY_MS < since) break;
    since = Math.min(since, from);
    // A burst of short synchronous handlers is no excuse: the library must renew between them.
    if (cause !== "busy" || until - from > leaseMs / 3) isExcusable = true;
  }
  return isExcusable && time - since >= (2 / 3) * leaseMs - Math.min(RETRY_MS, leaseMs / 10);
}

/** Watches one history. A `run` is `{ occurrenceId, redeliveryAttempt }`. */
export class Invariants {
  violations = [];
  #works = [];
  #handOffs = [];
  #failures = [];
  #handlerCalls = [];
  #grants = [];
  #successes = [];
  /** By owner, when its first call was sent. */
  #claimedAt = new Map();
  #unanswered = new Set();
  #world;

  constructor(world) {
    this.#world = world;
  }

  /** `work` is the one to blame in a trace, if any. */
  check(holds, promise, work) {
    if (holds) return;
    const now = work?.startedAt ?? this.#world.now;
    this.#world.trace?.({ now, name: "BROKEN" }, `${promise} ${work?.run.occurrenceId ?? ""}`);
    if (!this.violations.includes(promise)) this.violations.push(promise);
  }

  /** Whether finishing `done` finishes `wanted` too, by the protocol's duplicate rules. */
  #covers(done, wanted) {
    if (done.occurrenceId !== wanted.occurrenceId) return false;
    if (this.#world.setup.strictOnceOnly) return true;
    return wanted.redeliveryAttempt
      ? done.redeliveryAttempt >= wanted.redeliveryAttempt
      : !done.redeliveryAttempt;
  }

  hasFinished(run, by) {
    return this.#works.some((work) => work.finishedAt <= by && this.#covers(work.run, run));
  }

  // What the simulation reports.

  /** Gives the function to call with the answer. */
  requestArrived(process, delivery, isGenuine) {
    const request = { process };
    this.#unanswered.add(request);
    return ({ status }) => {
      this.#unanswered.delete(request);
      const isRefusal = status >= 400 && status < 500 && !(status === 422 && delivery.failedPermanently);
      this.check(isRefusal !== isGenuine, "a delivery is refused if and only if it is forged or stale");
      if (status === 200) this.toldSuccess(process, delivery.run);
    };
  }

  storeCalled(process, { operation, owner, id, deliveryRecordId = id }) {
    if (!this.#claimedAt.has(owner)) this.#claimedAt.set(owner, process.now);
    if (operation !== "claim" || !deliveryRecordId.startsWith("delivery:")) return;
    this.check(
      process.genuine.has(deliveryRecordId.slice("delivery:".length)),
      "nothing forged reaches a store",
    );
  }

  claimGranted({ id }) {
    this.#grants.push({ id, at: this.#world.now });
  }

  handlerCalled(process, { id, run }) {
    this.check(process.genuine.has(id), "nothing forged runs");
    this.#handlerCalls.push({ process, run, startedAt: process.now });
  }

  slotTaken(process) {
    this.check(process.running <= this.#world.setup.concurrency, "no more runs at once than `concurrency`");
  }

  /** Gives the work's record, for the caller to set `finishedAt`. Only a handler knows its `owner`. */
  workStarted(process, run, { hasLease, owner, handOff }) {
    const startedAt = process.now;
    if (handOff) handOff.workStartedAt = Math.min(handOff.workStartedAt, startedAt);
    const work = {
      process,
      run,
      hasLease,
      owner,
      handOff,
      startedAt,
      finishedAt: Infinity,
      endedAt: Infinity,
    };
    this.#works.push(work);
    return work;
  }

  workEnded(work) {
    const { process, handOff, finishedAt } = work;
    work.endedAt = process.now;
    const tellsStores = handOff && this.#world.setup.worker !== "reports without stores";
    if (tellsStores && finishedAt > work.endedAt) this.handOffFailed(process, handOff);
  }

  committed(work) {
    work.finishedAt = this.#world.now;
  }

  workAborted(work) {
    const { process, startedAt } = work;
    const { leaseMs } = this.#world.setup;
    const lapsed = process.troubles.some(
      ({ until }) => until + RETRY_MS >= startedAt && wasOutOfTouch(process, until + RETRY_MS, leaseMs),
    );
    this.check(
      lapsed || this.#wasOverdue(work, process.now),
      "work is aborted only when its lease has ended",
      work,
    );
  }

  handedOff(process, run) {
    const handOff = {
      process,
      run,
      startedAt: process.now,
      isOpen: true,
      workStartedAt: Infinity,
      settledAt: Infinity,
    };
    this.#handOffs.push(handOff);
    return handOff;
  }

  /** The library has learned of a failure, which settles that hand-off. */
  handOffFailed(process, handOff) {
    handOff.settledAt = Math.min(handOff.settledAt, process.now);
    this.#failures.push({ process, handOff, at: process.now });
  }

  jobEnded(process, run, { outcome, started }) {
    this.check(
      !started || (outcome !== "rejected" && outcome !== "busy"),
      "a job rejects only if nothing ran",
    );
    if (outcome === "succeeded" || outcome === "duplicate") this.toldSuccess(process, run);
  }

  toldSuccess(process, run) {
    this.#successes.push({ run, at: process.now });
  }

  /** What an operator who looks into a run finds: `succeeded`, `failed`, or nothing while it may still finish. */
  verdictOn(run, at) {
    if (this.hasFinished(run, at)) return "succeeded";
    const handOffs = this.#handOffs.filter((handOff) => handOff.run.occurrenceId === run.occurrenceId);
    if (!this.#world.isCalm && handOffs.some(({ isOpen }) => isOpen)) return undefined;
    for (const handOff of handOffs) handOff.settledAt = Math.min(handOff.settledAt, at);
    return "failed";
  }

  // The exceptions.

  /** Whether the work had gone on past `maxRunMs`, which is the user's word that it has hung. */
  #wasOverdue({ owner, endedAt }, time) {
    return Math.min(endedAt, time) >= this.#claimedAt.get(owner) + this.#world.setup.maxRunMs;
  }

  /** Whether the holder lost the run, before the `later` work began, because it was dead, hung or out of touch. */
  #wasTakenFrom(holder, later) {
    const { process, run, startedAt } = holder;
    return this.#grants.some(({ id, at }) => {
      if (id !== `run:${run.occurrenceId}` || at < startedAt || at > later.startedAt) return false;
      if (process.diedAt <= at || this.#wasOverdue(holder, at)) return true;
      // A process knows its own work and its own hand-offs without the store.
      const knowsBetter = later.process === process;
      return !knowsBetter && wasOutOfTouch(process, at, this.#world.setup.leaseMs);
    });
  }

  /** Whether the holder was out of touch for its lease, and other work then finished its run, which ends all claims. */
  #cannotRetake({ process, run, startedAt }, time) {
    const lapsed = process.troubles.some(
      ({ until }) =>
        until > startedAt && until < time && wasOutOfTouch(process, until, this.#world.setup.leaseMs),
    );
    return lapsed && this.hasFinished(run, time);
  }

  /**
   * Whether the failure of another hand-off may have been taken for this one's. They share the run's one mark
   * of doubt, so the stores can tell them apart only while this one holds the run and no call is late.
   */
  #wasSettledByAnother(handOff, time) {
    const { glitchRate, leaseMs, worker } = this.#world.setup;
    const heldUntil = handOff.startedAt + (worker === "runCallbackJob" ? 0 : leaseMs / 2);
    return this.#failures.some(({ process, handOff: { run }, at }) => {
      if (at > time || !this.#covers(run, handOff.run)) return false;
      const mayBeLate = glitchRate > 0 || process.troubles.length > 0 || handOff.process.troubles.length > 0;
      return mayBeLate || Math.abs(at - handOff.startedAt) < RACE_MS || at > heldUntil;
    });
  }

  // The checks that span processes.

  /** Called when the faults are over and every process is idle. */
  checkAtRest() {
    const { database, setup } = this.#world;
    for (const { process } of this.#unanswered) this.check(process.isDead, "every request is answered");
    for (const { process, run, finishedAt, hasLease } of this.#works) {
      const hasStores = hasLease || setup.worker === "reports with stores";
      if (finishedAt === Infinity || process.isDead || !hasStores) continue;
      const call = { ...run, id: `run:${run.occurrenceId}`, strictOnceOnly: setup.strictOnceOnly };
      this.check(database.shows(call), "a living process records every finish");
    }
  }

  /** Called when the history is over. */
  checkHistory() {
    for (const { run, at } of this.#successes) {
      this.check(this.hasFinished(run, at), "success is told only for finished work");
    }
    // A worker that takes no claim is at least once.
    const leased = this.#works.filter(({ hasLease }) => hasLease).sort((a, b) => a.startedAt - b.startedAt);
    for (const [index, later] of leased.entries()) {
      for (const earlier of leased.slice(0, index)) this.#checkSecondRun(earlier, later);
    }
    if (this.#world.setup.strictOnceOnly) this.#checkRunsInDoubt();
  }

  #checkSecondRun(earlier, later) {
    const { run, startedAt } = later;
    if (earlier.run.occurrenceId !== run.occurrenceId) return;
    const overlaps = startedAt < Math.min(earlier.endedAt, earlier.process.diedAt);
    // A commit that lands after its work gave up on it keeps out a second commit, not a second try.
    const hadFinished = earlier.finishedAt <= Math.min(startedAt, earlier.endedAt);
    const repeats = hadFinished && this.#covers(earlier.run, run);
    if (!(overlaps || repeats) || this.#wasTakenFrom(earlier, later)) return;
    this.check(!repeats, "finished work does not run again", later);
    this.check(
      !overlaps || this.#cannotRetake(earlier, startedAt),
      "one run at a time for an occurrence",
      later,
    );
  }

  #checkRunsInDoubt() {
    const takesClaims = this.#world.setup.worker === "runCallbackJob";
    for (const call of this.#handlerCalls) {
      const { run, startedAt: at } = call;
      if (!run.redeliveryAttempt) continue;
      for (const handOff of this.#handOffs) {
        // A job that has not started will claim the run first, so it can do no harm.
        const since = takesClaims ? handOff.workStartedAt : handOff.startedAt;
        const inDoubt = this.#covers(handOff.run, run) && since < at && at < handOff.settledAt;
        if (!inDoubt || this.#wasSettledByAnother(handOff, at)) continue;
        this.check(this.#wasTakenFrom(handOff, call), "a strict run in doubt is not redelivered", call);
      }
    }
  }
}
