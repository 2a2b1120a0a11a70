import { ignore } from "../../support/time.js";
import { hasErrorCode } from "./evaluate.js";
import { STEP } from "./keys.js";
import type { Keyspace } from "./keyspace.js";

const PAUSE_MS = 1000;

/** Runs a step in the background when asked, at most once in each pause unless it says that more is left. */
function paced(step: () => Promise<{ moreIsLeft: boolean }>): () => void {
  let nextAt = -Infinity;
  return () => {
    if (performance.now() < nextAt) return;
    nextAt = performance.now() + PAUSE_MS;
    // No callback depends on a step, and the next one makes up for one that fails.
    step().then(({ moreIsLeft }) => {
      if (moreIsLeft) nextAt = -Infinity;
    }, ignore);
  };
}

/** Makes the function to call after claims. They set the pace of expiry, so it needs no timer. */
export function sweeperOn(keyspace: Keyspace): (sweepIsDue: boolean) => void {
  let hasBacklog = false;
  const sweepDue = paced(async () => {
    const ids = await keyspace.list("due");
    await keyspace.sweep(ids);
    hasBacklog = ids.length === STEP;
    return { moreIsLeft: hasBacklog };
  });

  // Each process goes through the keys once, for records that the index lacks: those of release 0.1, which
  // have a TTL, and on a cluster those whose writer died between the record and its entry.
  let scan = keyspace.scan();
  const sweepUnindexed = paced(async () => {
    try {
      const { value: ids = [] } = await scan.next();
      await keyspace.sweep(ids);
    } catch (error) {
      // An error ends the scan. It starts again, unless this user may not scan.
      if (!hasErrorCode(error, "NOPERM")) scan = keyspace.scan();
    }
    return { moreIsLeft: false };
  });

  return (sweepIsDue) => {
    if (sweepIsDue || hasBacklog) sweepDue();
    sweepUnindexed();
  };
}
