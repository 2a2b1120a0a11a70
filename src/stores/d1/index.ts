import type { CallbackStores } from "../../claims/stores.js";
import { checkOption } from "../../support/options.js";
import { type Answer, describeClient, hasMethods, storesOn } from "../shared/calls.js";
import { creatingTables, type SqlStoreOptions, sweepPacer } from "../shared/sql.js";
import { isMissingTable, type Statement, sqliteStatements } from "../shared/sqlite-sql.js";

export { sqliteCallbackSchema as d1CallbackSchema } from "../shared/sqlite-sql.js";

interface D1Statement {
  bind(...values: unknown[]): D1Statement;
}

/** The part of a D1 binding that is used here. */
export interface D1Binding {
  prepare(sql: string): D1Statement;
  batch(statements: D1Statement[]): Promise<{ results: unknown[] }[]>;
}

/** Options of `createD1CallbackStores`. */
export interface D1CallbackStoresOptions extends SqlStoreOptions {
  database: D1Binding;
}

/**
 * Stores in Cloudflare D1. Each operation is one round trip, and nothing is shared between requests.
 *
 * @example
 * const stores = createD1CallbackStores({ database: env.DB });
 */
export function createD1CallbackStores(options: D1CallbackStoresOptions): CallbackStores {
  const database = options?.database;
  checkOption(
    hasMethods(database, "prepare", "batch"),
    "database",
    `a D1 binding, not ${describeClient(database)}`,
  );
  const statements = sqliteStatements(options);
  const shouldSweep = sweepPacer();
  const withTables = creatingTables(options, isMissingTable, () =>
    database.batch(statements.schema.map((sql) => database.prepare(sql))),
  );

  return storesOn(async (call) => {
    const bound = ({ sql, values }: Statement) => database.prepare(sql).bind(...values(call));
    const batch = [bound(statements[call.operation])];
    if (call.operation === "claim") batch.push(bound(statements.refusal));
    if (shouldSweep([call])) batch.push(database.prepare(statements.sweep));
    const results = await withTables(() => database.batch(batch));
    const [row] = results.flatMap(({ results }) => results) as { answer: Answer }[];
    return row?.answer ?? "busy";
  });
}
