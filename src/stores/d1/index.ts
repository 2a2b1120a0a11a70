import { checkOption } from "../../support/options.js";
import { describeType, hasMethods } from "../../support/values.js";
import type { SqlStoreOptions } from "../shared/sql.js";
import { emptyUntilCreated } from "../shared/sqlite-rows.js";
import { type ListableCallbackStores, storesOn } from "../shared/stores.js";
import { type D1Binding, d1Backend } from "./backend.js";

export { sqliteCallbackSchema as d1CallbackSchema } from "../shared/sqlite-sql.js";
export type { D1Binding };

/** Options of `createD1CallbackStores`. */
export interface D1CallbackStoresOptions extends SqlStoreOptions {
  database: D1Binding;
}

/**
 * Stores in Cloudflare D1. Each call is one round trip, and nothing is shared between requests.
 *
 * @example
 * const stores = createD1CallbackStores({ database: env.DB });
 */
export function createD1CallbackStores(options: D1CallbackStoresOptions): ListableCallbackStores {
  const database = options?.database;
  const expected = `a D1 binding, not ${describeType(database)}`;
  checkOption(hasMethods(database, "prepare", "batch"), "database", expected);
  return storesOn(emptyUntilCreated(d1Backend(database, options), options));
}
