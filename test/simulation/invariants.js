// The guarantees, stated once. The simulation reports what happens; this says what must never.

/** Whether finishing `done` finishes `wanted` too, by the protocol's duplicate rules. */
const covers = (done, wanted, strictOnceOnly) =>
  done.occurrenceId === wanted.occurrenceId &&
  (strictOnceOnly ||
    (wanted.redeliveryAttempt
      ? done.redeliveryAttempt >= wanted.redeliveryAttempt
      : !done.redeliveryAttempt));

/**
 * Watches one history. A `work` is `{ run, state, handedOff, couldNotRecord() }`. A `run` names an
 * occurrence's run, and is `forged` unless it is genuine, fresh and under a key that its receiver accepts.
 */
export function createInvariants(strictOnceOnly) {
  const violations = [];
  const works = [];
  /** Runs for which Greatwait has heard "success" with the finish on record. */
  const acknowledged = [];
  const check = (holds, promise) => holds || violations.push(promise);
  const isFinished = (run) =>
    works.some((work) => work.state === "finished" && covers(work.run, run, strictOnceOnly));

  return {
    violations,

    /** What a delivery that arrives now must not run again. */
    arriving: (run) => ({
      ...run,
      mustNotRun: acknowledged.some((done) => covers(done, run, strictOnceOnly)),
    }),

    touched(run) {
      check(!run.forged, "nothing forged reaches a store or runs");
    },

    starting(work) {
      check(!work.run.mustNotRun, "acknowledged work does not run again");
      // Work handed to a queue is at least once. Otherwise the one exception is a run that could not record itself.
      for (const earlier of works) {
        if (earlier.handedOff || work.handedOff || earlier.couldNotRecord()) continue;
        const sameOccurrence = earlier.run.occurrenceId === work.run.occurrenceId;
        check(!(earlier.state === "running" && sameOccurrence), "one handler at a time for an occurrence");
        check(
          !(earlier.state === "finished" && covers(earlier.run, work.run, strictOnceOnly)),
          "finished work does not run again",
        );
      }
      works.push(work);
    },

    toldSuccess(run, recorded) {
      check(!run.forged && isFinished(run), "success is told only for finished work");
      if (recorded) acknowledged.push(run);
    },

    refused(run, status) {
      check(run.forged || status >= 500, "a fresh, genuine delivery gets no 4xx");
    },

    /** After the faults have ended, one more retry must settle the run. */
    retriedInCalm(run, status) {
      check(status === 200 && isFinished(run), "no work is lost");
    },
  };
}
