// The user's work, wherever it runs.

/**
 * One try of the work. `reference` names the run to a transaction. `lease` is the delivery or the job that has
 * the signal, if the work runs under a lease. `handOff` is set for a worker.
 */
export async function doWork(world, process, { sent, reference, lease, owner, handOff }) {
  const { random, setup, invariants, isCalm } = world;
  const work = invariants.workStarted(process, sent.run, { hasLease: Boolean(lease), owner, handOff });
  world.trace?.(process, `STARTS the work of ${sent.id}`);
  try {
    if (!isCalm) {
      const signal = random.chance(0.25) ? lease?.signal : undefined;
      const durationMs = random.pick(0, 0, 3, 1000, setup.longWorkMs);
      // The library does not start a worker that takes no claim, so it cannot renew between two of those.
      if (random.chance(setup.blockRate)) process.block(setup.blockMs, lease ? "busy" : "frozen by a worker");
      if (durationMs) await process.sleep(durationMs);
      world.mishaps.mayStrike(process, { atFinish: true });

      if (signal?.aborted) return invariants.workAborted(work);
      if (random.chance(0.2)) throw new Error("The work failed.");
      if (random.chance(0.05)) {
        sent.failedPermanently = true;
        throw process.library.permanentFailure();
      }
    }
    if (setup.usesTransactions) await transact(world, process, reference, work);
    else work.finishedAt = process.now;
  } finally {
    invariants.workEnded(work);
    world.trace?.(
      process,
      `ENDS the work of ${sent.id}, ${work.finishedAt <= process.now ? "" : "un"}finished`,
    );
  }
}

/** Records the run in the work's own transaction, which may not end as the work thinks it has. */
async function transact(world, process, reference, work) {
  const { random, database, isCalm } = world;
  const call = process.library.commitCall(reference, process.backend);
  const slip = isCalm ? "none" : random.pick("none", "none", "rolls back", "swallows errors", "throws after");
  world.seen.add(`transaction: ${slip}`);
  if (slip === "rolls back") return;

  const committing = database.commit(process, call, () => world.invariants.committed(work));
  const gaveUp = new Promise((_, reject) =>
    process.loop.setTimeout(() => reject(new Error("No reply.")), 5000),
  );
  try {
    if (!(await Promise.race([committing, gaveUp]))) throw process.library.runAlreadyFinished();
  } catch (error) {
    if (slip !== "swallows errors") throw error;
  }
  if (slip === "throws after") throw new Error("The work failed after its commit.");
}
