// The table, and the statements that SQLite and D1 share.
import { DOUBT_OWNER } from "../../claims/ids.js";
import { messageOf } from "../../support/values.js";
import { type SqlSchemaOptions, type SqlStoreOptions, SWEEP_ROWS, tablePrefixOf } from "./sql.js";

/** A value that every driver can bind. */
export type SqliteValue = string | number | null;

/** Unix milliseconds. No CAST: its affinity would keep a comparison from using the expiry index. */
export const NOW = "round((julianday('now') - 2440587.5) * 86400000)";

/** The SQL that SQLite and D1 share. */
export function sqliteStatements(options: SqlStoreOptions) {
  const table = `${tablePrefixOf(options)}claims_v1`;
  // SQLite uses a partial index only for a query that repeats its condition.
  const isLeasedRun = `lease_until > 0 AND substr(id, 1, 4) = 'run:' AND owner <> '${DOUBT_OWNER}'`;
  const createHeldIndex = `CREATE INDEX IF NOT EXISTS ${table}_held ON ${table} (owner)
  WHERE ${isLeasedRun}`;
  const sweep = `
    DELETE FROM ${table} WHERE id IN (
      SELECT id FROM ${table} WHERE max(lease_until, retain_until) <= ${NOW} LIMIT ${SWEEP_ROWS})`;

  return {
    table,
    schema: [
      `CREATE TABLE IF NOT EXISTS ${table} (
  id TEXT PRIMARY KEY,
  owner TEXT,
  lease_until INTEGER NOT NULL DEFAULT 0,
  automatic_finished INTEGER NOT NULL DEFAULT 0,
  redelivery_finished INTEGER NOT NULL DEFAULT 0,
  retain_until INTEGER NOT NULL DEFAULT 0
) WITHOUT ROWID`,
      `CREATE INDEX IF NOT EXISTS ${table}_expiry ON ${table} (max(lease_until, retain_until))`,
      createHeldIndex,
    ],
    /** What a claim carries now and then. A table that release 0.1 made gains its missing index here. */
    upkeep: options.createTables === false ? [sweep] : [sweep, createHeldIndex],
    /** Always gives one row, so that an empty reply can never pass for "no record". */
    read: `
      SELECT id, ${NOW} AS now, owner,
        coalesce(lease_until, 0) AS leaseUntil,
        coalesce(automatic_finished, 0) AS automaticFinished,
        coalesce(redelivery_finished, 0) AS redeliveryFinished,
        coalesce(retain_until, 0) AS retainUntil
      FROM (SELECT ? AS id) LEFT JOIN ${table} USING (id)`,
    heldRuns: `
      SELECT id, owner, lease_until AS leaseUntil FROM ${table}
      WHERE ${isLeasedRun} AND lease_until > ${NOW}
      ORDER BY owner LIMIT ?`,
  };
}

/** What `sqliteStatements` gives. */
export type SqliteStatements = ReturnType<typeof sqliteStatements>;

/** Whether SQLite's error says that the stores' table is not there. */
export const isMissingTable = (error: unknown): boolean => messageOf(error).includes("no such table");

/**
 * The SQL that creates the SQLite and D1 stores' table and indexes, for a migration. It can be run twice.
 *
 * @example
 * database.exec(sqliteCallbackSchema());
 */
export const sqliteCallbackSchema = (options: SqlSchemaOptions = {}): string =>
  `${sqliteStatements(options).schema.join(";\n")};\n`;
