import type { Call } from "../../claims/backend.js";
import { type ClaimRecord, withoutLease } from "../../claims/record.js";
import { REPLAY_WINDOW_MS } from "../../protocol/timestamp.js";
import { storeError } from "../../support/errors.js";

/** Entries, oldest first. One cannot leave the middle, so a changed record gets a new entry and the old is passed over. */
interface Queue {
  first?: Entry | undefined;
  last?: Entry;
}

/** The finished records of one retention, so that only the first can be due. */
interface Retention extends Queue {
  readonly retainMs: number;
  readonly strictOnceOnly: boolean;
}

/** A record as it is kept. */
export interface Entry extends ClaimRecord {
  readonly id: string;
  /** Where it queues while it has no lease. Unset until something has finished. */
  readonly retention: Retention | undefined;
  next: Entry | undefined;
}

/** The records of one kind. It knows nothing of the claim rules, and expires records a few at a time. */
export interface Table {
  /** The record of an id, expired or not. */
  get(id: string): Entry | undefined;
  /** Keeps the record that `call` has made of the stored one. */
  set(call: Call, record: ClaimRecord | undefined, stored: Entry | undefined): void;
  /** The records that have a lease, live or not. */
  leased(): Iterable<Entry>;
  /** Expires a few records before a new one is added. Throws if the table stays full. */
  makeRoom(now: number): void;
}

/** Makes an empty table. */
export function createTable(maxRecords: number): Table {
  const entries = new Map<string, Entry>();
  const leases: Queue = {};
  const retentions: Retention[] = [];
  const isFull = () => entries.size >= maxRecords;
  const isCurrent = (entry: Entry) => entries.get(entry.id) === entry;

  function keep(id: string, record: ClaimRecord | undefined, retention: Retention | undefined): void {
    const queue = record?.leaseUntil ? leases : retention;
    if (!record || !queue) {
      entries.delete(id);
      return;
    }
    // Field by field, since an object that is spread into another takes more memory.
    const { automaticFinished, redeliveryFinished, retainUntil, owner, leaseUntil } = record;
    const entry = {
      automaticFinished,
      redeliveryFinished,
      retainUntil,
      owner,
      leaseUntil,
      id,
      retention,
      next: undefined,
    };
    entries.set(id, entry);
    if (queue.first) (queue.last as Entry).next = entry;
    else queue.first = entry;
    queue.last = entry;
  }

  /** Takes the first entry off a queue and, unless it was passed over, keeps `record` in its place. */
  function replaceFirst(queue: Queue, record?: ClaimRecord): void {
    const first = queue.first as Entry;
    queue.first = first.next;
    first.next = undefined;
    if (isCurrent(first)) keep(first.id, record, first.retention);
  }

  /** A record that was once strict, or kept longer, stays so. */
  function retentionFor(call: Call, earlier: Pick<Call, "retainMs" | "strictOnceOnly"> = call): Retention {
    const retainMs = Math.max(call.retainMs, earlier.retainMs);
    const strictOnceOnly = call.strictOnceOnly || earlier.strictOnceOnly;
    for (const retention of retentions) {
      if (retention.retainMs === retainMs && retention.strictOnceOnly === strictOnceOnly) return retention;
    }
    const retention = { retainMs, strictOnceOnly };
    retentions.push(retention);
    return retention;
  }

  /** Sends the first lease to the back, or ends it. Forgets the first record of each retention if it is due. */
  function expireSome(now: number): void {
    const { first } = leases;
    if (first) replaceFirst(leases, first.leaseUntil > now ? first : withoutLease(first));
    for (const retention of retentions) {
      if (retention.first && retention.first.retainUntil <= now) replaceFirst(retention);
    }
  }

  function evictOldestNonStrict(now: number): void {
    let oldest: Retention | undefined;
    let oldestFinishedAt = now - REPLAY_WINDOW_MS;
    for (const retention of retentions) {
      const { first, retainMs, strictOnceOnly } = retention;
      if (first && !strictOnceOnly && first.retainUntil - retainMs < oldestFinishedAt) {
        oldest = retention;
        oldestFinishedAt = first.retainUntil - retainMs;
      }
    }
    if (oldest) replaceFirst(oldest);
  }

  return {
    get: (id) => entries.get(id),

    set(call, record, stored) {
      const earlier = stored?.retention;
      keep(call.id, record, call.operation === "finish" ? retentionFor(call, earlier) : earlier);
    },

    *leased() {
      for (let entry = leases.first; entry; entry = entry.next) if (isCurrent(entry)) yield entry;
    },

    makeRoom(now) {
      // Two steps, so that expiry outruns new records. A full table looks further before it refuses.
      for (let step = 0; step < 2 || isFull(); step++) {
        if (step > 100) throw storeError("The store is over maxRecords.");
        expireSome(now);
        if (isFull()) evictOldestNonStrict(now);
      }
    },
  };
}
