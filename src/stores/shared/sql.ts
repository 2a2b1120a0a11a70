import type { Call } from "../../claims/backend.js";
import { checkBoolean, checkOption } from "../../support/options.js";

/** The option that every SQL store, and its exported schema, takes. */
export interface SqlSchemaOptions {
  /** Starts the name of everything that the stores create. Default `greatwait_`. */
  tablePrefix?: string | undefined;
}

/** The options that every SQL store takes. */
export interface SqlStoreOptions extends SqlSchemaOptions {
  /** Whether missing tables are created on first use. Default `true`. */
  createTables?: boolean | undefined;
}

/** The checked prefix. It is the only text of the user's that becomes SQL. */
export function tablePrefixOf({ tablePrefix = "greatwait_" }: SqlSchemaOptions): string {
  checkOption(
    typeof tablePrefix === "string" && /^([a-z_]\w{0,39})?$/i.test(tablePrefix),
    "tablePrefix",
    "up to 40 letters, digits and underscores, not starting with a digit",
  );
  return tablePrefix.toLowerCase();
}

/**
 * Makes a runner that creates the tables only when a statement finds them missing. So no request waits
 * on another's set-up, a failed set-up is tried again, and a database that has them needs no DDL rights.
 */
export function creatingTables(
  { createTables = true }: SqlStoreOptions,
  isMissing: (error: unknown) => boolean,
  create: () => unknown,
): <T>(run: () => T | Promise<T>) => Promise<T> {
  checkBoolean(createTables, "createTables");
  return async (run) => {
    try {
      return await run();
    } catch (error) {
      if (!createTables || !isMissing(error)) throw error;
      await create();
      return await run();
    }
  };
}

/** The most expired rows that one sweep deletes from a table. */
export const SWEEP_ROWS = 1000;

// Well under SWEEP_ROWS, so that expiry outruns new rows.
const SWEEP_EVERY_ROWS = 500;
const SWEEP_EVERY_MS = 1000;

/** Makes the test for whether these calls should carry a sweep: the first claim does, then one now and then. */
export function sweepPacer(): (calls: Call[]) => boolean {
  let newRows = 0;
  let sweptAt = -Infinity;
  return (calls) => {
    const claims = calls.filter((call) => call.operation === "claim");
    if (claims.length === 0) return false;
    for (const { deliveryRecordId } of claims) newRows += deliveryRecordId === undefined ? 1 : 2;
    if (newRows < SWEEP_EVERY_ROWS && performance.now() - sweptAt < SWEEP_EVERY_MS) return false;
    newRows = 0;
    sweptAt = performance.now();
    return true;
  };
}
