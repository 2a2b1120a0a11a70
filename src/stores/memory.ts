import { CallbackError } from "../errors.js";
import { checkFunctions, checkNumbers } from "../options.js";
import { REPLAY_WINDOW_MS } from "../protocol/timestamp.js";
import { systemClock } from "../time.js";
import type { CallbackStores, Claim, OccurrenceStore, ReplayStore, RunClaim } from "./interfaces.js";

/** Options of `createInMemoryCallbackStores`. */
export interface InMemoryCallbackStoresOptions {
  /** The clock that leases run on. Default `Date.now`. */
  now?: (() => number) | undefined;
  /** The most records that each of the two stores keeps. Default 1,000,000. */
  maxRecords?: number | undefined;
}

/** What has finished for one id. */
interface Finished {
  id: string;
  automatic: boolean;
  redeliveryAttempt: number;
  at: number;
  queue: Queue;
  next: Finished | undefined;
}

/** Records of one retention, oldest first, so that only the first can be due. */
interface Queue {
  retainMs: number;
  strictOnceOnly: boolean;
  first?: Finished | undefined;
  last?: Finished;
}

// Over one, so that expiry outruns new records.
const EXPIRY_STEPS = 2;

/** One store. A delivery claim is the simple case of a run claim: automatic and not strict. */
function createStore(clock: () => number, maxRecords: number): OccurrenceStore & ReplayStore {
  const leases = new Map<string, { owner: string; until: number }>();
  const finished = new Map<string, Finished>();
  const queues: Queue[] = [];
  let leaseCursor = leases.keys();
  let now = 0;

  const isLeased = (id: string) => (leases.get(id)?.until ?? now) > now;
  const isDue = (record: Finished) => record.at + record.queue.retainMs <= now;

  /** Reads the clock, then the id's record. */
  function lookUp(id: string): Finished | undefined {
    now = clock();
    const record = finished.get(id);
    if (!record || !isDue(record) || isLeased(id)) return record;
    return void finished.delete(id);
  }

  function append({ id, automatic, redeliveryAttempt, queue }: Omit<Finished, "at" | "next">): void {
    const record = { id, automatic, redeliveryAttempt, at: now, queue, next: undefined };
    if (queue.first) (queue.last as Finished).next = record;
    else queue.first = record;
    queue.last = record;
    finished.set(id, record);
  }

  /** Forgets the first record of a queue, unless a later finish replaced it or a lease still needs it. */
  function drop(record: Finished): void {
    record.queue.first = record.next;
    if (finished.get(record.id) !== record) return;
    if (isLeased(record.id)) append(record);
    else finished.delete(record.id);
  }

  function makeRoom(): void {
    for (let step = 0; step < EXPIRY_STEPS; step++) {
      for (const { first } of queues) if (first && isDue(first)) drop(first);
      const { done, value } = leaseCursor.next();
      if (done) leaseCursor = leases.keys();
      else if (!isLeased(value)) leases.delete(value);
    }
    while (finished.size + leases.size >= maxRecords) {
      let oldest: Finished | undefined;
      for (const { first, strictOnceOnly } of queues) {
        if (first && !strictOnceOnly && first.at < (oldest?.at ?? now - REPLAY_WINDOW_MS)) oldest = first;
      }
      if (!oldest) throw new CallbackError("store_unavailable", "The memory store is full (maxRecords).");
      drop(oldest);
    }
  }

  function release({ id, owner }: Claim): void {
    if (leases.get(id)?.owner === owner) leases.delete(id);
  }

  return {
    claim({ id, owner, leaseMs, redeliveryAttempt, strictOnceOnly }: Claim & Partial<RunClaim>) {
      const record = lookUp(id);
      if (record) {
        const done = redeliveryAttempt ? redeliveryAttempt <= record.redeliveryAttempt : record.automatic;
        if (done || strictOnceOnly) return "finished";
      }
      if (isLeased(id)) return "busy";
      if (!record && !leases.delete(id)) makeRoom();
      leases.set(id, { owner, until: now + leaseMs });
      return "claimed";
    },
    renew({ id, owner, leaseMs }) {
      const lease = leases.get(id);
      if (lease?.owner !== owner) return false;
      lease.until = Math.max(lease.until, clock() + leaseMs);
      return true;
    },
    finish(claim: Claim & Partial<RunClaim>) {
      const { id, redeliveryAttempt = 0 } = claim;
      const earlier = lookUp(id);
      const retainMs = Math.max(earlier?.queue.retainMs ?? 0, claim.retainMs);
      const strictOnceOnly = Boolean(earlier?.queue.strictOnceOnly || claim.strictOnceOnly);
      let queue = queues.find(
        (queue) => queue.retainMs === retainMs && queue.strictOnceOnly === strictOnceOnly,
      );
      if (!queue) {
        queue = { retainMs, strictOnceOnly };
        queues.push(queue);
      }
      append({
        id,
        automatic: earlier?.automatic || !redeliveryAttempt,
        redeliveryAttempt: Math.max(earlier?.redeliveryAttempt ?? 0, redeliveryAttempt),
        queue,
      });
      release(claim);
    },
    release,
  };
}

/**
 * Stores for one process, forgotten on restart: for development, tests and work that may safely repeat.
 * At `maxRecords` they drop the oldest finished, non-strict run that is past the replay window, and
 * refuse new claims if there is none.
 *
 * @example
 * const { occurrences, replay } = createInMemoryCallbackStores();
 */
export function createInMemoryCallbackStores({
  now = systemClock,
  maxRecords = 1_000_000,
}: InMemoryCallbackStoresOptions = {}): CallbackStores {
  checkFunctions({ now });
  // A Map holds 2 ** 24 entries, and needs half of that free to reuse deleted ones.
  checkNumbers({ maxRecords }, 8_000_000);
  return { occurrences: createStore(now, maxRecords), replay: createStore(now, maxRecords) };
}
