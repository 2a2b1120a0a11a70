import { type Backend, type Call, deliveryCallOf, type HeldRun, type Reply } from "../../claims/backend.js";
import { DOUBT_OWNER } from "../../claims/ids.js";
import { type ClaimRecord, EMPTY_RECORD, withFactsOf } from "../../claims/record.js";
import { applyPairRule, applyRule } from "../../claims/rules.js";
import { checkFunctions, checkNumbers } from "../../support/options.js";
import { heapLimitBytes } from "../../support/runtime.js";
import { systemClock } from "../../support/time.js";
import { type ListableCallbackStores, storesOn } from "../shared/stores.js";
import { Table } from "./table.js";

/** Options of `createInMemoryCallbackStores`. */
export interface InMemoryCallbackStoresOptions {
  /** The clock that leases run on. Default `Date.now`. */
  now?: (() => number) | undefined;
  /** The most records that each of the two stores keeps. Default 1,000,000, or fewer on a small heap. */
  maxRecords?: number | undefined;
}

// A callback keeps under 500 bytes, so full stores take at most a quarter of the heap.
const HEAP_BYTES_PER_RECORD = 2000;
// A Worker's memory.
const ASSUMED_HEAP_BYTES = 128 * 2 ** 20;

const defaultMaxRecords = () =>
  Math.min(Math.ceil((heapLimitBytes() || ASSUMED_HEAP_BYTES) / HEAP_BYTES_PER_RECORD), 1_000_000);

function memoryBackend(clock: () => number, maxRecords: number): Required<Backend> {
  const runs = new Table(maxRecords);
  const deliveries = new Table(maxRecords);
  const tableOf = (id: string) => (id.startsWith("run:") ? runs : deliveries);

  function applyOne(call: Call, now: number): Reply {
    const table = tableOf(call.id);
    const stored = table.get(call.id);
    // Only new work can be refused room. What has finished or been handed off must be recorded.
    if (call.operation === "claim" && !stored && call.owner !== DOUBT_OWNER) table.makeRoom(now);
    const { reply, next } = applyRule(stored, call, now);
    table.update(stored, next, call);
    return reply;
  }

  function applyPair(call: Call, deliveryRecordId: string, now: number): Reply {
    const stored = { delivery: deliveries.get(deliveryRecordId), run: runs.get(call.id) };
    const { reply, next } = applyPairRule(stored, call, deliveryRecordId, now);
    if (call.operation === "claim") {
      if (next.delivery && !stored.delivery) deliveries.makeRoom(now);
      if (next.run && !stored.run) runs.makeRoom(now);
    }
    deliveries.update(stored.delivery, next.delivery, deliveryCallOf(call, deliveryRecordId));
    runs.update(stored.run, next.run, call);
    return reply;
  }

  function copyOf(id: string): ClaimRecord | undefined {
    const entry = tableOf(id).get(id);
    return entry && withFactsOf(entry, EMPTY_RECORD);
  }

  return {
    pairs: true,
    apply: (call) =>
      call.deliveryRecordId ? applyPair(call, call.deliveryRecordId, clock()) : applyOne(call, clock()),
    read: (ids) => ({ now: clock(), records: ids.map(copyOf) }),
    heldRuns(limit) {
      const now = clock();
      const held: HeldRun[] = [];
      for (const { id, owner = "", leaseUntil } of new Set(runs.leased)) {
        if (leaseUntil > now && owner !== DOUBT_OWNER) held.push({ id, owner, leaseUntil });
      }
      return held.sort((a, b) => (a.owner < b.owner ? -1 : 1)).slice(0, limit);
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
  maxRecords = defaultMaxRecords(),
}: InMemoryCallbackStoresOptions = {}): ListableCallbackStores {
  checkFunctions({ now });
  // A Map holds 2 ** 24 entries, and needs half of that free to reuse deleted ones.
  checkNumbers({ maxRecords }, 8_000_000);
  return storesOn(memoryBackend(now, maxRecords));
}
