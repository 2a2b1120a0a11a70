import { type Backend, type Call, type HeldRun, type Reply, startsWork } from "../../claims/backend.js";
import { DOUBT_OWNER } from "../../claims/ids.js";
import { applyPair, applyRule } from "../../claims/rules.js";
import { checkFunctions, checkNumbers } from "../../support/options.js";
import { heapLimitBytes } from "../../support/runtime.js";
import { systemClock } from "../../support/time.js";
import { type ListableCallbackStores, storesOn } from "../shared/stores.js";
import { createTable } from "./table.js";

/** Options of `createInMemoryCallbackStores`. */
export interface InMemoryCallbackStoresOptions {
  /** The clock that leases run on. Default `Date.now`. */
  now?: (() => number) | undefined;
  /** The most records that each of the two stores keeps. Default 1,000,000, or fewer on a small heap. */
  maxRecords?: number | undefined;
}

function defaultMaxRecords(): number {
  // A callback keeps under 500 bytes, so full stores take at most a quarter of the heap.
  const heapBytesPerRecord = 2000;
  const workerHeapBytes = 128_000_000;
  return Math.min(Math.ceil((heapLimitBytes() || workerHeapBytes) / heapBytesPerRecord), 1_000_000);
}

function memoryBackend(clock: () => number, maxRecords: number): Required<Backend> {
  const runs = createTable(maxRecords);
  const deliveries = createTable(maxRecords);
  const tableOf = (id: string) => (id.startsWith("run:") ? runs : deliveries);

  function applyOne(call: Call, now: number): Reply {
    const table = tableOf(call.id);
    const stored = table.get(call.id);
    // Only new work can be refused room. What has finished or been handed off must be recorded.
    if (!stored && startsWork(call)) table.makeRoom(now);
    const { reply, next } = applyRule(stored, call, now);
    if (next !== stored) table.set(call, next, stored);
    return reply;
  }

  return {
    pairs: true,
    apply(pair) {
      const now = clock();
      return applyPair((call) => applyOne(call, now), pair);
    },
    read: (ids) => ({ now: clock(), records: ids.map((id) => tableOf(id).get(id)) }),
    heldRuns: () =>
      [...runs.leased()].filter(
        ({ owner, leaseUntil }) => leaseUntil > clock() && owner !== DOUBT_OWNER,
      ) as HeldRun[],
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
