import type { Call } from "../../claims/backend.js";
import { type ClaimRecord, expiryOf } from "../../claims/record.js";
import { REPLAY_WINDOW_MS } from "../../protocol/timestamp.js";
import { CallbackError } from "../../support/errors.js";

/** Finished entries of one retention, oldest first, so that only the first can be due. */
interface Queue {
  readonly retainMs: number;
  readonly strictOnceOnly: boolean;
  first?: Entry | undefined;
  last?: Entry;
}

/** A record as it is kept. It is changed in place, since a look-up in a large map is most of a call's cost. */
export class Entry implements ClaimRecord {
  readonly id: string;
  automaticFinished = false;
  redeliveryFinished = 0;
  retainUntil = 0;
  /** Apart from the facts, so that a finished entry takes no space for it. */
  lease: Pick<ClaimRecord, "owner" | "leaseUntil"> | undefined = undefined;
  /** Unset until something has finished. */
  queue: Queue | undefined = undefined;
  next: Entry | undefined = undefined;

  constructor(id: string) {
    this.id = id;
  }

  get owner(): string | undefined {
    return this.lease?.owner;
  }

  get leaseUntil(): number {
    return this.lease?.leaseUntil ?? 0;
  }
}

// Over one, so that expiry outruns new records. A full table looks further before it refuses.
const EXPIRY_STEPS = 2;
const EXPIRY_STEPS_WHEN_FULL = 100;

/** The records of one kind. It knows nothing of the claim rules, and expires records a few at a time. */
export class Table {
  /** Every entry that has a lease, and a few that lately had one. */
  readonly leased: Entry[] = [];
  readonly #entries = new Map<string, Entry>();
  readonly #queues: Queue[] = [];
  readonly #maxRecords: number;
  /** Goes round `leased`. */
  #cursor = 0;

  constructor(maxRecords: number) {
    this.#maxRecords = maxRecords;
  }

  /** The record of an id, expired or not. */
  get(id: string): Entry | undefined {
    return this.#entries.get(id);
  }

  /** Keeps the record that `call` has made of the stored one. */
  update(stored: Entry | undefined, record: ClaimRecord | undefined, call: Call): void {
    if (record === stored) return;
    if (!record) {
      if (stored) this.#forget(stored);
      return;
    }
    const needsNewPlace =
      !stored?.queue || call.operation === "finish" || record.retainUntil !== stored.retainUntil;
    const queue = needsNewPlace && record.retainUntil > 0 ? this.#queueFor(call, stored?.queue) : undefined;
    // An entry cannot leave the middle of a queue, so a new one takes over and the old one is passed over.
    const entry = !stored || (needsNewPlace && stored.queue) ? this.#add(call.id, stored) : stored;
    this.#fill(entry, record, queue);
  }

  /** Expires a few records before a new one is added. Throws if the table stays full. */
  makeRoom(now: number): void {
    for (let step = 0; step < EXPIRY_STEPS || this.#isFull; step++) {
      if (step > EXPIRY_STEPS_WHEN_FULL) {
        throw new CallbackError("store_unavailable", "The store is over maxRecords.");
      }
      this.#checkNextLease(now);
      for (const { first } of this.#queues)
        if (first && first.retainUntil <= now) this.#dropFirst(first, now);
      if (this.#isFull) this.#dropOldestThatMayRepeat(now);
    }
  }

  get #isFull(): boolean {
    return this.#entries.size >= this.#maxRecords;
  }

  #add(id: string, replaced: Entry | undefined): Entry {
    if (replaced) replaced.lease = undefined;
    const entry = new Entry(id);
    this.#entries.set(id, entry);
    return entry;
  }

  #forget(entry: Entry): void {
    entry.lease = undefined;
    if (this.#entries.get(entry.id) === entry) this.#entries.delete(entry.id);
  }

  #fill(entry: Entry, record: ClaimRecord, queue: Queue | undefined): void {
    entry.automaticFinished = record.automaticFinished;
    entry.redeliveryFinished = record.redeliveryFinished;
    entry.retainUntil = record.retainUntil;
    const lease = record.owner === undefined ? undefined : record;
    if (lease && !entry.lease) this.leased.push(entry);
    entry.lease = lease;
    if (!queue) return;

    entry.queue = queue;
    if (queue.first && queue.last) queue.last.next = entry;
    else queue.first = entry;
    queue.last = entry;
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

  /** Takes the first entry off its queue and forgets it, unless a lease still needs it. */
  #dropFirst(first: Entry, now: number): void {
    (first.queue as Queue).first = first.next;
    first.queue = undefined;
    first.next = undefined;
    if (first.leaseUntil <= now) this.#forget(first);
  }

  /** An entry with no lease leaves the list, and so does one whose lease was abandoned. */
  #checkNextLease(now: number): void {
    if (this.#cursor >= this.leased.length) this.#cursor = 0;
    const entry = this.leased[this.#cursor];
    if (!entry) return;
    if (entry.lease && expiryOf(entry) <= now) this.#forget(entry);
    if (entry.lease) {
      this.#cursor++;
    } else {
      this.leased[this.#cursor] = this.leased.at(-1) as Entry;
      this.leased.pop();
    }
  }

  #dropOldestThatMayRepeat(now: number): void {
    let oldest: Entry | undefined;
    let oldestFinishedAt = now - REPLAY_WINDOW_MS;
    for (const { first, strictOnceOnly, retainMs } of this.#queues) {
      if (!first || strictOnceOnly || first.retainUntil - retainMs >= oldestFinishedAt) continue;
      oldest = first;
      oldestFinishedAt = first.retainUntil - retainMs;
    }
    if (oldest) this.#dropFirst(oldest, now);
  }
}
