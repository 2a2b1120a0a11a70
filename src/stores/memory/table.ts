import type { Call } from "../../claims/backend.js";
import type { ClaimRecord } from "../../claims/record.js";
import { REPLAY_WINDOW_MS } from "../../protocol/timestamp.js";
import { storeError } from "../../support/errors.js";

/** Finishes of one retention, oldest first, so that only the first can be due. */
interface Queue {
  readonly retainMs: number;
  readonly strictOnceOnly: boolean;
  first?: Finish | undefined;
  last?: Finish;
}

/** A record as a finish left it, without any lease. */
interface Finish extends ClaimRecord {
  readonly id: string;
  readonly queue: Queue;
  next: Finish | undefined;
}

/** The records of one kind. It knows nothing of the claim rules, and expires records a few at a time. */
export interface Table {
  /** The records that have an owner. One that has also finished is kept here too, and counts twice towards the cap. */
  readonly leased: ReadonlyMap<string, ClaimRecord>;
  /** The record of an id, expired or not. */
  get(id: string): ClaimRecord | undefined;
  /** Keeps the record that `call` has made. Only a finish changes what is kept once the lease is gone. */
  set(call: Call, record: ClaimRecord | undefined): void;
  /** Expires a few records before a new one is added. Throws if the table stays full. */
  makeRoom(now: number): void;
}

/** Makes an empty table. */
export function createTable(maxRecords: number): Table {
  const leased = new Map<string, ClaimRecord>();
  const finishes = new Map<string, Finish>();
  const queues: Queue[] = [];
  let leasesToCheck = leased.entries();
  const isFull = () => leased.size + finishes.size >= maxRecords;

  /** A record that was once strict, or kept longer, stays so. */
  function queueFor(call: Call, earlier: Pick<Queue, "retainMs" | "strictOnceOnly"> = call): Queue {
    const retainMs = Math.max(call.retainMs, earlier.retainMs);
    const strictOnceOnly = call.strictOnceOnly || earlier.strictOnceOnly;
    let queue = queues.find((each) => each.retainMs === retainMs && each.strictOnceOnly === strictOnceOnly);
    if (!queue) {
      queue = { retainMs, strictOnceOnly };
      queues.push(queue);
    }
    return queue;
  }

  function dropFirst(first: Finish): void {
    first.queue.first = first.next;
    first.next = undefined;
    // A later finish of the same id may have taken its place.
    if (finishes.get(first.id) === first) finishes.delete(first.id);
  }

  /** Forgets the next lease in turn if it has ended, and each queue's first finish if it is due. */
  function expireSome(now: number): void {
    const [id, record] = leasesToCheck.next().value ?? [];
    if (!record) leasesToCheck = leased.entries();
    else if (record.leaseUntil <= now) leased.delete(id as string);
    for (const { first } of queues) if (first && first.retainUntil <= now) dropFirst(first);
  }

  function evictOldestNonStrict(now: number): void {
    let oldest: Finish | undefined;
    let oldestFinishedAt = now - REPLAY_WINDOW_MS;
    for (const { first, retainMs, strictOnceOnly } of queues) {
      if (first && !strictOnceOnly && first.retainUntil - retainMs < oldestFinishedAt) {
        oldest = first;
        oldestFinishedAt = first.retainUntil - retainMs;
      }
    }
    if (oldest) dropFirst(oldest);
  }

  return {
    leased,
    get: (id) => leased.get(id) ?? finishes.get(id),

    set(call, record) {
      const { id } = call;
      if (record?.leaseUntil) leased.set(id, record);
      else leased.delete(id);
      if (call.operation !== "finish") return;

      const { automaticFinished, redeliveryFinished, retainUntil } = record as ClaimRecord;
      const queue = queueFor(call, finishes.get(id)?.queue);
      // Field by field, since an object that is spread into another takes more memory.
      const finish = {
        automaticFinished,
        redeliveryFinished,
        retainUntil,
        owner: undefined,
        leaseUntil: 0,
        id,
        queue,
        next: undefined,
      };
      finishes.set(id, finish);
      if (queue.first) (queue.last as Finish).next = finish;
      else queue.first = finish;
      queue.last = finish;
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
