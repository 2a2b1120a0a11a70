// Claims set the pace of expiry, so it needs no timer. No callback waits for a step, and the next step
// makes up for one that fails.
import { ignore } from "../../support/time.js";
import { hasErrorCode } from "./evaluate.js";
import { STEP } from "./keys.js";
import type { Keyspace } from "./keyspace.js";

const PAUSE_MS = 1000;

/** Deletes expired records in the background, a bounded step at a time. */
export interface Sweeper {
  /** Whether it is time for a step. If so, the caller is the one to start it. */
  takeTurn(): boolean;
  /** Starts a step. Given the entries that are due, it deletes at once, before a host can freeze the process. */
  start(due?: string[]): void;
}

/** A shared entry is swept after its deliveries. It names no record, so that takes it out of the index. */
function idsToSweep(entry: string): string[] {
  if (!entry.includes("\n")) return [entry];
  return [...entry.split("\n").filter((line) => line.startsWith("delivery:")), entry];
}

/** Makes the sweeper of a keyspace. */
export function sweeperOn(keyspace: Keyspace): Sweeper {
  let nextTurnAt = -Infinity;
  let scan = keyspace.scan();

  async function sweepDue(known: string[] | undefined): Promise<void> {
    const due = known ?? (await keyspace.list("due"));
    await keyspace.sweep(due.flatMap(idsToSweep));
    const hasBacklog = due.length === STEP;
    if (hasBacklog) nextTurnAt = -Infinity;
  }

  // Each process goes through the keys once, for records that the index lacks: those of release 0.1, which
  // have a TTL, and on a cluster those whose writer died between the record and its entry.
  async function sweepUnindexed(): Promise<void> {
    try {
      const { value: ids = [] } = await scan.next();
      await keyspace.sweep(ids);
    } catch (error) {
      // An error ends the scan. It starts again, unless this user may not scan.
      if (!hasErrorCode(error, "NOPERM")) scan = keyspace.scan();
    }
  }

  return {
    takeTurn() {
      if (performance.now() < nextTurnAt) return false;
      nextTurnAt = performance.now() + PAUSE_MS;
      return true;
    },
    start(due) {
      sweepDue(due).catch(ignore);
      sweepUnindexed();
    },
  };
}
