import type { Call } from "../../claims/backend.js";
import type { ClaimRecord } from "../../claims/record.js";
import { REPLAY_WINDOW_MS } from "../../protocol/timestamp.js";
import { CallbackError } from "../../support/errors.js";

/** A record's finished facts, and its place in a queue. */
interface Finished extends ClaimRecord {
  readonly id: string;
  readonly queue: Queue;
  next: Finished | undefined;
}

/** Finished records of one retention, oldest first, so that only the first can be due. */
interface Queue {
  readonly retainMs: number;
  readonly strictOnceOnly: boolean;
  first?: Finished | undefined;
  last?: Finished;
}

// Over one, so that expiry outruns new records. A full table looks further before it refuses.
const EXPIRY_STEPS = 2;
const EXPIRY_STEPS_WHEN_FULL = 100;

const finishedAt = ({ retainUntil, queue }: Finished) => retainUntil - queue.retainMs;

/** The records of one kind. It knows nothing of the claim rules, and expires records a few at a time. */
export class Table {
  /** Each record that has an owner, whole. There are few, so they can be listed. */
  readonly leased = new Map<string, ClaimRecord>();
  readonly #finished = new Map<string, Finished>();
  readonly #queues: Queue[] = [];
  readonly #maxRecords: number;
  /** Goes round the leases to find abandoned ones. A cursor left idle would keep the map's old storage alive. */
  #cursor: Iterator<string, undefined> | undefined;

  constructor(maxRecords: number) {
    this.#maxRecords = maxRecords;
  }

  /** The record of an id, expired or not. */
  get(id: string): ClaimRecord | undefined {
    return this.leased.get(id) ?? this.#finished.get(id);
  }

  /** Keeps the record that `call` has led to. */
  set(call: Call, record: ClaimRecord | undefined): void {
    const { id } = call;
    if (record?.owner === undefined) this.leased.delete(id);
    else this.leased.set(id, record);

    const earlier = this.#finished.get(id);
    if (!record?.retainUntil) {
      if (earlier) this.#finished.delete(id);
    } else if (call.operation === "finish" || record.retainUntil !== earlier?.retainUntil) {
      this.#enqueue(id, record, this.#queueFor(call, earlier?.queue));
    }
  }

  /** Expires a few records before a new one is added. Throws if the table stays full. */
  makeRoom(now: number): void {
    for (let step = 0; step < EXPIRY_STEPS || this.#isFull; step++) {
      if (step > EXPIRY_STEPS_WHEN_FULL) {
        throw new CallbackError("store_unavailable", "The store is over maxRecords.");
      }
      this.#dropAbandonedLease(now);
      for (const { first } of this.#queues) if (first && first.retainUntil <= now) this.#drop(first);
      if (this.#isFull) this.#dropOldestThatMayRepeat(now);
    }
  }

  get #isFull(): boolean {
    return this.leased.size + this.#finished.size >= this.#maxRecords;
  }

  /** A record that was once strict, or kept longer, stays so. */
  #queueFor(call: Call, earlier: Queue | undefined): Queue {
    const retainMs = Math.max(call.retainMs, earlier?.retainMs ?? 0);
    const strictOnceOnly = call.strictOnceOnly || Boolean(earlier?.strictOnceOnly);
    let queue = this.#queues.find(
      (each) => each.retainMs === retainMs && each.strictOnceOnly === strictOnceOnly,
    );
    if (!queue) {
      queue = { retainMs, strictOnceOnly };
      this.#queues.push(queue);
    }
    return queue;
  }

  /** An earlier entry of the id stays in its queue, and is passed over there. */
  #enqueue(
    id: string,
    { automaticFinished, redeliveryFinished, retainUntil }: ClaimRecord,
    queue: Queue,
  ): void {
    const entry: Finished = {
      automaticFinished,
      redeliveryFinished,
      retainUntil,
      owner: undefined,
      leaseUntil: 0,
      id,
      queue,
      next: undefined,
    };
    if (queue.first && queue.last) queue.last.next = entry;
    else queue.first = entry;
    queue.last = entry;
    this.#finished.set(id, entry);
  }

  /** Forgets the first entry of a queue. If its record is leased, the facts live on there. */
  #drop(first: Finished): void {
    first.queue.first = first.next;
    if (this.#finished.get(first.id) === first) this.#finished.delete(first.id);
  }

  #dropAbandonedLease(now: number): void {
    if (this.leased.size > 0) this.#cursor ??= this.leased.keys();
    const id = this.#cursor?.next().value;
    if (id === undefined) this.#cursor = undefined;
    else if ((this.leased.get(id) as ClaimRecord).leaseUntil <= now) this.leased.delete(id);
  }

  #dropOldestThatMayRepeat(now: number): void {
    const firsts = this.#queues.flatMap(({ first, strictOnceOnly }) =>
      first && !strictOnceOnly ? [first] : [],
    );
    const [oldest] = firsts.sort((a, b) => finishedAt(a) - finishedAt(b));
    if (oldest && finishedAt(oldest) < now - REPLAY_WINDOW_MS) this.#drop(oldest);
  }
}
