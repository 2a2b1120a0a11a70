import type { CallbackStores, Claim, OccurrenceStore, ReplayStore, RunClaim } from "../../claims/stores.js";
import { REPLAY_WINDOW_MS } from "../../protocol/timestamp.js";
import { CallbackError } from "../../support/errors.js";
import { checkFunctions, checkNumbers } from "../../support/options.js";
import { systemClock } from "../../support/time.js";

/** Options of `createInMemoryCallbackStores`. */
export interface InMemoryCallbackStoresOptions {
  /** The clock that leases run on. Default `Date.now`. */
  now?: (() => number) | undefined;
  /** The most records that each of the two stores keeps. Default 1,000,000. */
  maxRecords?: number | undefined;
}

/** What is known of one id. */
interface Entry {
  id: string;
  lease: { owner: string; until: number } | undefined;
  /** Unset until something has finished. */
  queue: Queue | undefined;
  /** When it last finished. */
  at: number;
  automatic: boolean;
  redeliveryAttempt: number;
  next: Entry | undefined;
}

/** Finished entries of one retention, oldest first, so that only the first can be due. */
interface Queue {
  retainMs: number;
  strictOnceOnly: boolean;
  first?: Entry | undefined;
  last?: Entry;
}

// Over one, so that expiry outruns new entries. A full store looks further before it refuses.
const EXPIRY_STEPS = 2;
const EXPIRY_STEPS_WHEN_FULL = 100;

/** One store. A delivery claim is the simple case of a run claim: automatic and not strict. */
function createStore(clock: () => number, maxRecords: number): OccurrenceStore & ReplayStore {
  const entries = new Map<string, Entry>();
  const queues: Queue[] = [];
  // Goes round the entries to find abandoned leases, which are in no queue.
  let cursor = entries.values();
  let now = 0;

  const isLeased = ({ lease }: Entry) => lease && lease.until > now;
  const isRetained = ({ queue, at }: Entry) => queue && at + queue.retainMs > now;

  /** Reads the clock, then the id's entry if it has not expired. */
  function lookUp(id: string): Entry | undefined {
    now = clock();
    const entry = entries.get(id);
    return !entry || isLeased(entry) || isRetained(entry) ? entry : void entries.delete(id);
  }

  /** Replaces an id's entry. An old one stays in its queue, and is passed over there. */
  function put(id: string, earlier?: Entry, queue?: Queue): Entry {
    const entry = {
      id,
      lease: earlier?.lease,
      queue,
      at: now,
      automatic: earlier?.automatic ?? false,
      redeliveryAttempt: earlier?.redeliveryAttempt ?? 0,
      next: undefined,
    };
    if (queue) {
      if (queue.first) (queue.last as Entry).next = entry;
      else queue.first = entry;
      queue.last = entry;
    }
    entries.set(id, entry);
    return entry;
  }

  /** Forgets the first entry of a queue, unless a lease still needs it. */
  function drop(entry: Entry): void {
    const { id, queue } = entry;
    (queue as Queue).first = entry.next;
    if (entries.get(id) !== entry) return;
    if (isLeased(entry)) put(id, entry, queue);
    else entries.delete(id);
  }

  function makeRoom(): void {
    for (let step = 0; step < EXPIRY_STEPS || entries.size >= maxRecords; step++) {
      if (step > EXPIRY_STEPS_WHEN_FULL)
        throw new CallbackError("store_unavailable", "The store is over maxRecords.");
      const { value } = cursor.next();
      if (!value) cursor = entries.values();
      else if (!value.queue && !isLeased(value)) entries.delete(value.id);

      let oldest: Entry | undefined;
      for (const { first, strictOnceOnly } of queues) {
        if (!first) continue;
        if (!isRetained(first)) drop(first);
        else if (!strictOnceOnly && first.at < (oldest?.at ?? now - REPLAY_WINDOW_MS)) oldest = first;
      }
      if (oldest && entries.size >= maxRecords) drop(oldest);
    }
  }

  return {
    claim({ id, owner, leaseMs, redeliveryAttempt, strictOnceOnly }: Claim & Partial<RunClaim>) {
      const entry = lookUp(id);
      if (entry) {
        const done = redeliveryAttempt ? redeliveryAttempt <= entry.redeliveryAttempt : entry.automatic;
        if (done || (strictOnceOnly && entry.queue)) return "finished";
        if (isLeased(entry)) return "busy";
      } else makeRoom();
      (entry ?? put(id)).lease = { owner, until: now + leaseMs };
      return "claimed";
    },
    renew({ id, owner, leaseMs }) {
      const lease = entries.get(id)?.lease;
      if (lease?.owner !== owner) return false;
      lease.until = Math.max(lease.until, clock() + leaseMs);
      return true;
    },
    finish({ id, owner, retainMs, redeliveryAttempt, strictOnceOnly = false }: Claim & Partial<RunClaim>) {
      const earlier = lookUp(id);
      retainMs = Math.max(retainMs, earlier?.queue?.retainMs ?? 0);
      strictOnceOnly ||= earlier?.queue?.strictOnceOnly ?? false;
      let queue = queues.find(
        (queue) => queue.retainMs === retainMs && queue.strictOnceOnly === strictOnceOnly,
      );
      if (!queue) {
        queue = { retainMs, strictOnceOnly };
        queues.push(queue);
      }
      const entry = put(id, earlier, queue);
      if (redeliveryAttempt) entry.redeliveryAttempt = Math.max(entry.redeliveryAttempt, redeliveryAttempt);
      else entry.automatic = true;
      if (entry.lease?.owner === owner) entry.lease = undefined;
    },
    release({ id, owner }) {
      const entry = entries.get(id);
      if (entry?.lease?.owner !== owner) return;
      entry.lease = undefined;
      if (!entry.queue) entries.delete(id);
    },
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
