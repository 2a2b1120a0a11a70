import type { Backend } from "../../claims/backend.js";
import { applyRule } from "../../claims/rules.js";
import { CallbackError } from "../../support/errors.js";
import { checkFunctions } from "../../support/options.js";
import type { MaybePromise } from "../../support/time.js";
import { describeType } from "../../support/values.js";
import { type InspectableCallbackStores, inspectableStoresOn } from "../shared/stores.js";
import { type SwappableRecords, swapping } from "../shared/swapping.js";
import { keyOf, recordOf, textOf } from "./text.js";

export type { InspectableCallbackStores } from "../shared/stores.js";

/** Options of `createCallbackStores`: the two things that the database must do. */
export interface CallbackStoresOptions {
  /** Gives the text that was last written for `key`, or `undefined` (or `null`) if there is none. */
  read(key: string): MaybePromise<string | null | undefined>;
  /**
   * Atomically writes `next` if the key's text is still `expected` (`undefined`: the key is absent), and
   * gives whether it did. The database may delete the key after `expiresAtMs`, a Unix time.
   */
  swap(key: string, expected: string | undefined, next: string, expiresAtMs: number): MaybePromise<boolean>;
}

const wrongType = (name: string, expected: string, given: unknown) =>
  new CallbackError("store_unavailable", `${name} must give ${expected}, but gave ${describeType(given)}.`);

function recordsIn(database: CallbackStoresOptions): SwappableRecords {
  return {
    async read(id) {
      const text: unknown = await database.read(keyOf(id));
      if (text === undefined || text === null) return undefined;
      if (typeof text !== "string") throw wrongType("read", "a string or undefined", text);
      return recordOf(text);
    },
    async swap({ id, expected, next, expiresAtMs }) {
      const expectedText = expected && textOf(expected);
      const swapped: unknown = await database.swap(keyOf(id), expectedText, textOf(next), expiresAtMs);
      if (typeof swapped !== "boolean") throw wrongType("swap", "true or false", swapped);
      return { swapped };
    },
  };
}

/**
 * Stores in any database that has compare-and-swap. Leases run on the clocks of the machines that use them.
 *
 * @example
 * const stores = createCallbackStores({
 *   read: (key) => table.get(key),
 *   swap: (key, expected, next, expiresAtMs) => table.replaceIf(key, expected, next, expiresAtMs),
 * });
 */
export function createCallbackStores(options: CallbackStoresOptions): InspectableCallbackStores {
  checkFunctions({ read: options?.read, swap: options?.swap });
  const records = recordsIn(options);
  const change = swapping(records);

  const backend: Backend = {
    pairs: false,
    async apply(call) {
      const { reply } = await change(call.id, (stored, now) => applyRule(stored, call, now));
      return reply;
    },
    async read(ids) {
      const found = await Promise.all(ids.map(records.read));
      return { now: Date.now(), records: found };
    },
  };
  return inspectableStoresOn(backend);
}
