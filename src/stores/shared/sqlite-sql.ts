import type { Call } from "./calls.js";
import { claimRules, type SqlSchemaOptions, SWEEP_ROWS, tablePrefixOf } from "./sql.js";

/** A statement with `?` placeholders, the one kind that every SQLite driver binds alike. */
export interface Statement {
  sql: string;
  /** The values of a call for the placeholders. */
  values(call: Call): (string | number)[];
}

// Unix milliseconds. No CAST: its affinity would keep a comparison from using the expiry index.
const NOW = "round((julianday('now') - 2440587.5) * 86400000)";

/** Turns each `$field` into a placeholder for that field of a call. */
function statement(text: string): Statement {
  const fields = Array.from(text.matchAll(/\$(\w+)/g), ([, field]) => field as keyof Call);
  const bindable = (value: Call[keyof Call]) => (typeof value === "boolean" ? Number(value) : (value ?? ""));
  return { sql: text.replace(/\$\w+/g, "?"), values: (call) => fields.map((field) => bindable(call[field])) };
}

/** The SQL that SQLite and D1 share. A write that takes effect returns a row; `refusal` says why not. */
export function sqliteStatements(options: SqlSchemaOptions) {
  const table = `${tablePrefixOf(options)}claims_v1`;
  const rules = claimRules({
    greatest: "max",
    now: NOW,
    never: "0",
    attempt: "$redeliveryAttempt",
    strict: "$strictOnceOnly",
  });
  const claimed = "RETURNING 'claimed' AS answer";
  const finish = `
    INSERT INTO ${table} AS r (id, owner, automatic_finished, redelivery_finished, retain_until)
    VALUES ($id, $owner, $redeliveryAttempt = 0, $redeliveryAttempt, ${NOW} + $retainMs)
    ON CONFLICT (id) DO UPDATE SET ${rules.recordFinish}`;

  return {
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
    ],
    sweep: `
      DELETE FROM ${table} WHERE id IN (SELECT id FROM ${table} AS r WHERE ${rules.expired} LIMIT ${SWEEP_ROWS})`,
    claim: statement(`
      INSERT INTO ${table} AS r (id, owner, lease_until) VALUES ($id, $owner, ${NOW} + $leaseMs)
      ON CONFLICT (id) DO UPDATE SET ${rules.takeLease}
      WHERE ${rules.free} AND NOT ${rules.finished} ${claimed}`),
    renew: statement(`
      UPDATE ${table} AS r SET lease_until = max(r.lease_until, ${NOW} + $leaseMs)
      WHERE id = $id AND owner = $owner AND ${rules.held} ${claimed}`),
    finish: statement(finish),
    release: statement(`UPDATE ${table} SET owner = NULL, lease_until = 0 WHERE id = $id AND owner = $owner`),
    refusal: statement(`SELECT 'finished' AS answer FROM ${table} AS r WHERE id = $id AND ${rules.finished}`),
    commit: statement(`${finish} WHERE NOT ${rules.finished} ${claimed}`),
  };
}

/** Whether SQLite's error says that the stores' table is not there. */
export const isMissingTable = (error: unknown): boolean => /no such table/.test(Object(error).message);

/**
 * The SQL that creates the SQLite and D1 stores' table, for a migration. It can be run twice.
 *
 * @example
 * database.exec(sqliteCallbackSchema());
 */
export const sqliteCallbackSchema = (options: SqlSchemaOptions = {}): string =>
  `${sqliteStatements(options).schema.join(";\n")};\n`;
