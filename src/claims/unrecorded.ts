import type { Call } from "./backend.js";
import { isFinished } from "./record.js";
import { factsOfFinish } from "./rules.js";

// With this many writes being retried, no more work starts. That bounds memory without forgetting any of them.
const MAX_RETRYING = 10_000;

/** A lease that this process is renewing. */
export interface OwnLease {
  readonly owner: string;
  /** Whether it has run out while its work goes on. */
  readonly hasLapsedMidWork: boolean;
}

/** What this process knows of its own work and its store may not: that it has finished, or is still running. */
export class Unrecorded {
  /** How many writes have failed and are being tried again. */
  retrying = 0;
  readonly #finishes = new Map<string, Call[]>();
  readonly #leases = new Map<string, OwnLease>();

  /** Whether no more work should start until the store has caught up. */
  get isFull(): boolean {
    return this.retrying >= MAX_RETRYING;
  }

  /** Notes the lease that a claim took. */
  addLease(claim: Call, lease: OwnLease): void {
    this.#leases.set(claim.id, lease);
  }

  /** Forgets the lease that a claim took, but not a later one on the same run. */
  removeLease({ id, owner }: Call): void {
    if (this.#leases.get(id)?.owner === owner) this.#leases.delete(id);
  }

  /** Whether the run is going on here with no lease in the store to keep this claim out. */
  runsWithoutLease(claim: Call): boolean {
    return this.#leases.get(claim.id)?.hasLapsedMidWork ?? false;
  }

  /** Notes a finish, or a mark of doubt, that is on its way to the store. */
  add(finish: Call): void {
    const finishes = this.#finishes.get(finish.id);
    if (finishes) finishes.push(finish);
    else this.#finishes.set(finish.id, [finish]);
  }

  /** Forgets a finish that the store now has. */
  remove(finish: Call): void {
    const finishes = this.#finishes.get(finish.id) as Call[];
    if (finishes.length === 1) this.#finishes.delete(finish.id);
    else finishes.splice(finishes.indexOf(finish), 1);
  }

  /** Whether the store would answer "finished" to this claim, if it had every finish. */
  covers(claim: Call): boolean {
    return (
      this.#finishes.get(claim.id)?.some((finish) => isFinished(factsOfFinish(finish, 0), claim)) ?? false
    );
  }
}

const byStore = new WeakMap<object, Unrecorded>();

/** The one list for a store, shared by every receiver and queue worker that uses it. */
export function unrecordedFor(store: object): Unrecorded {
  let unrecorded = byStore.get(store);
  if (!unrecorded) {
    unrecorded = new Unrecorded();
    byStore.set(store, unrecorded);
  }
  return unrecorded;
}
