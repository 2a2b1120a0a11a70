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
const SWEEP_EVERY_CLAIMS = 500;
const SWEEP_EVERY_MS = 1000;

/** Makes the test for whether these calls should carry a sweep: the first claim does, then one now and then. */
export function sweepPacer(): (calls: Call[]) => boolean {
  let claims = 0;
  let sweptAt = 0;
  return (calls) => {
    const added = calls.filter((call) => call.operation === "claim").length;
    claims += added;
    if (!added || (claims < SWEEP_EVERY_CLAIMS && Date.now() - sweptAt < SWEEP_EVERY_MS)) return false;
    claims = 0;
    sweptAt = Date.now();
    return true;
  };
}

/** How one SQL dialect spells what the rules need. */
export interface Dialect {
  greatest: string;
  now: string;
  /** The time before all others: no lease, or nothing retained. */
  never: string;
  /** The call's `redeliveryAttempt` and `strictOnceOnly`. */
  attempt: string;
  strict: string;
}

/** The claim rules as SQL fragments over a stored row `r` and an upsert's `excluded` row. */
export function claimRules({ greatest, now, never, attempt, strict }: Dialect) {
  const expiry = `${greatest}(r.lease_until, r.retain_until)`;
  const finished = (live: string) => `(${live} AND CASE
        WHEN ${strict} THEN r.automatic_finished OR r.redelivery_finished > 0
        WHEN ${attempt} > 0 THEN r.redelivery_finished >= ${attempt}
        ELSE r.automatic_finished END)`;
  // An expired row that no sweep has reached yet counts as empty.
  const addFacts = (live: string) => `
        automatic_finished = excluded.automatic_finished OR (${live} AND r.automatic_finished),
        redelivery_finished = ${greatest}(excluded.redelivery_finished, CASE WHEN ${live} THEN r.redelivery_finished ELSE 0 END),
        retain_until = ${greatest}(excluded.retain_until, r.retain_until)`;
  const live = `${expiry} > ${now}`;
  return {
    finishedIf: finished,
    addFactsIf: addFacts,
    expired: `${expiry} <= ${now}`,
    finished: finished(live),
    free: `r.lease_until <= ${now}`,
    held: `r.lease_until > ${never}`,
    takeLease: `owner = excluded.owner, lease_until = excluded.lease_until,${addFacts(live)}`,
    recordFinish: `owner = nullif(r.owner, excluded.owner),
        lease_until = CASE WHEN r.owner = excluded.owner THEN ${never} ELSE r.lease_until END,${addFacts(live)}`,
  };
}
