// Applies the claim rules to a database that offers only reads and compare-and-swap, on this machine's clock.
import type { Reply } from "../../claims/backend.js";
import { type ClaimRecord, EMPTY_RECORD, expiryOf } from "../../claims/record.js";
import type { Ruling } from "../../claims/rules.js";
import { backOff } from "./contention.js";
import { EXPIRY_GRACE_MS } from "./stored-record.js";

/** A write that must happen only if the stored record is still `expected`. */
export interface Swap {
  id: string;
  /** `undefined` if there must be no record. */
  expected: ClaimRecord | undefined;
  next: ClaimRecord;
  /** When the database may delete `next`. */
  expiresAtMs: number;
}

/** How a swap ended. A database that refuses one may say what it `found`, which saves a read. */
export interface SwapResult {
  swapped: boolean;
  found?: ClaimRecord | undefined;
}

/** Records that can be read and swapped. */
export interface SwappableRecords {
  read(id: string): Promise<ClaimRecord | undefined>;
  swap(swap: Swap): Promise<SwapResult>;
}

/** Decides what becomes of a record. It may run many times, so it must be pure and safe to repeat. */
export type Rule = (stored: ClaimRecord | undefined, now: number) => Ruling;

/** A rule's reply, and the record that it was given. */
export interface Change {
  reply: Reply;
  previous: ClaimRecord | undefined;
}

// Leases that are never settled here, such as those handed to a queue, would otherwise pile up.
const MAX_REMEMBERED = 10_000;

/**
 * Makes a function that applies a rule to one record atomically. Its first try rests on a guess, which saves
 * the read: a record is as this process left it when it took the lease, or else absent. No reply rests on
 * a guess, since either the swap confirms it or the record is read.
 */
export function swapping(records: SwappableRecords): (id: string, rule: Rule) => Promise<Change> {
  const leased = new Map<string, ClaimRecord>();

  function remember(id: string, written: ClaimRecord): void {
    if (written.owner === undefined) return;
    leased.set(id, written);
    if (leased.size > MAX_REMEMBERED) leased.delete(leased.keys().next().value as string);
  }

  return async (id, rule) => {
    let stored = leased.get(id);
    let isGuess = true;
    leased.delete(id);

    for (let tries = 1; ; tries++) {
      const now = Date.now();
      const ruling = rule(stored, now);
      let found: ClaimRecord | undefined;

      if (ruling.next !== stored) {
        // A record is emptied, never deleted, so that "absent" always means "not claimed lately".
        const next = ruling.next ?? EMPTY_RECORD;
        const expiresAtMs = Math.max(expiryOf(next), now) + EXPIRY_GRACE_MS;
        const result = await records.swap({ id, expected: stored, next, expiresAtMs });
        if (result.swapped) {
          remember(id, next);
          return { reply: ruling.reply, previous: stored };
        }
        // A swap that landed and was then resent is refused too. The next try finds its own write.
        found = result.found;
      } else if (!isGuess) {
        return { reply: ruling.reply, previous: stored };
      }

      await backOff(tries);
      stored = found ?? (await records.read(id));
      isGuess = false;
    }
  };
}
