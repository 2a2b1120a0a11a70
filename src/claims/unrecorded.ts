import type { Call, Reply } from "./backend.js";
import { isFinished } from "./record.js";
import { factsOfFinish } from "./rules.js";

/** What this process knows of its own work and its store may not: that it has finished, or is still running. */
export interface Unrecorded {
  /** How many writes have failed and are being tried again. */
  retrying: number;
  /** The finishes and marks of doubt that are on their way to the store, by id. */
  finishes: Map<string, Call[]>;
  /** The latest lease that this process is renewing for each id: it gives its owner if it has expired mid-work. */
  leases: Map<string, () => string | undefined>;
}

const byStore = new WeakMap<object, Unrecorded>();

/** The one list for a store, shared by every receiver and queue worker that uses it. */
export function unrecordedFor(store: object): Unrecorded {
  if (!byStore.has(store)) byStore.set(store, { retrying: 0, finishes: new Map(), leases: new Map() });
  return byStore.get(store) as Unrecorded;
}

/** Notes a finish, or a mark of doubt. Gives the function to call once the store has it. */
export function notePendingWrite({ finishes }: Unrecorded, finish: Call): () => void {
  const calls = finishes.get(finish.id) ?? [];
  calls.push(finish);
  finishes.set(finish.id, calls);
  return () => {
    calls.splice(calls.indexOf(finish), 1);
    if (calls.length === 0) finishes.delete(finish.id);
  };
}

/** How the store would refuse this claim, if it knew what this process does. */
export function replyFromHere({ finishes, leases }: Unrecorded, claim: Call): Reply | undefined {
  if (finishes.get(claim.id)?.some((finish) => isFinished(factsOfFinish(finish, 0), claim))) {
    return { answer: "finished" };
  }
  return leases.get(claim.id)?.() ? { answer: "busy" } : undefined;
}
