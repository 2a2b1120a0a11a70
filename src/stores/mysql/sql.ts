// The statements. Each is atomic by itself, and runs on MySQL and MariaDB alike. Lists travel as JSON in
// base64, which no character set, escaping mode or placeholder style can alter.
import { DOUBT_OWNER } from "../../claims/ids.js";
import { checkOption } from "../../support/options.js";
import { type SqlSchemaOptions, SWEEP_ROWS, tablePrefixOf } from "../shared/sql.js";

/** Where the MySQL stores' table is. */
export interface MysqlSchemaOptions extends SqlSchemaOptions {
  /** The database that holds the table. It must exist. Default: the connection's own. */
  database?: string | undefined;
}

/** The most bytes in an id or an owner. 601 characters of any script fit, and so does an index on them. */
export const MAX_TEXT_BYTES = 2500;

// Binary, because collations ignore case or trailing spaces.
const TEXT = `VARBINARY(${MAX_TEXT_BYTES})`;

// Unix milliseconds, whatever the session's time zone.
const NOW = "(TIMESTAMPDIFF(MICROSECOND, '1970-01-01', UTC_TIMESTAMP(3)) DIV 1000)";

const LIST = "CONVERT(FROM_BASE64(?) USING utf8mb4), '$[*]'";

/** Whether a row shows the given attempt as finished. A strict run that it misses costs one more round trip. */
const showsFinished = (row: string) => `(${row}.retain_until > ${NOW}
    AND IF(given.attempt = 0, ${row}.automatic_finished, ${row}.redelivery_finished >= given.attempt))`;

const IS_NEW_RUN = "run.id IS NULL AND recorded.id IS NULL";

function tableOf(options: MysqlSchemaOptions): string {
  const { database } = options;
  const table = `${tablePrefixOf(options)}claims_v1`;
  if (database === undefined) return `\`${table}\``;
  checkOption(
    typeof database === "string" && /^[\w-]{1,64}$/.test(database),
    "database",
    "a name of up to 64 letters, digits, hyphens and underscores",
  );
  return `\`${database}\`.\`${table}\``;
}

/** The MySQL stores' SQL. */
export function mysqlStatements(options: MysqlSchemaOptions) {
  const table = tableOf(options);
  return {
    schema: `CREATE TABLE IF NOT EXISTS ${table} (
  id ${TEXT} NOT NULL PRIMARY KEY,
  version BIGINT NOT NULL CHECK (version > 0),
  automatic_finished TINYINT NOT NULL DEFAULT 0,
  redelivery_finished BIGINT NOT NULL DEFAULT 0,
  retain_until BIGINT NOT NULL DEFAULT 0,
  owner ${TEXT},
  lease_until BIGINT NOT NULL DEFAULT 0,
  expires_at BIGINT AS (GREATEST(lease_until, retain_until)) STORED,
  held TINYINT AS (owner IS NOT NULL AND owner <> '${DOUBT_OWNER}' AND LEFT(id, 4) = 'run:') STORED,
  INDEX expiry (held, expires_at)
) ENGINE = InnoDB ROW_FORMAT = DYNAMIC`,

    // One line of text for each id, because drivers disagree on how to give any other type.
    read: `SELECT CONCAT_WS(' ', asked.place, ${NOW}, @@autocommit + 0,
    r.version, r.automatic_finished, r.redelivery_finished, r.retain_until, r.lease_until, HEX(r.owner)) AS line
  FROM JSON_TABLE(${LIST} COLUMNS (place FOR ORDINALITY, id ${TEXT} PATH '$')) AS asked
  LEFT JOIN ${table} r FORCE INDEX (PRIMARY) ON r.id = asked.id`,

    // Writes rows only if none has changed since it was read. Otherwise the null fails the whole statement,
    // or outside strict mode becomes 0 and fails the check.
    swap: `INSERT INTO ${table}
    (id, version, automatic_finished, redelivery_finished, retain_until, owner, lease_until)
  SELECT * FROM JSON_TABLE(${LIST} COLUMNS (
    new_id ${TEXT} PATH '$.id',
    new_version BIGINT PATH '$.version',
    new_automatic TINYINT PATH '$.automaticFinished',
    new_redelivery BIGINT PATH '$.redeliveryFinished',
    new_retain_until BIGINT PATH '$.retainUntil',
    new_owner ${TEXT} PATH '$.owner',
    new_lease_until BIGINT PATH '$.leaseUntil')) AS given
  ON DUPLICATE KEY UPDATE
    version = IF(version + 1 = new_version, new_version, NULL),
    automatic_finished = new_automatic,
    redelivery_finished = new_redelivery,
    retain_until = new_retain_until,
    owner = new_owner,
    lease_until = new_lease_until`,

    // For a delivery that has no row: takes both leases if its run is new, or finishes it if its run has finished.
    // Above READ COMMITTED its joins would lock gaps.
    claimUnknown: `INSERT INTO ${table} (id, version, owner, lease_until, automatic_finished, retain_until)
  SELECT given.id, given.version,
    IF(${IS_NEW_RUN}, given.owner, NULL), IF(${IS_NEW_RUN}, ${NOW} + given.lease_ms, 0),
    NOT (${IS_NEW_RUN}), IF(${IS_NEW_RUN}, 0, ${NOW} + given.retain_ms)
  FROM JSON_TABLE(${LIST} COLUMNS (
    id ${TEXT} PATH '$.id',
    run_id ${TEXT} PATH '$.runId',
    delivery_id ${TEXT} PATH '$.deliveryRecordId',
    version BIGINT PATH '$.version',
    owner ${TEXT} PATH '$.owner',
    attempt BIGINT PATH '$.attempt',
    lease_ms BIGINT PATH '$.leaseMs',
    retain_ms BIGINT PATH '$.retainMs')) AS given
  LEFT JOIN ${table} run FORCE INDEX (PRIMARY) ON run.id = given.run_id
  LEFT JOIN ${table} delivery FORCE INDEX (PRIMARY) ON delivery.id = given.delivery_id
  LEFT JOIN ${table} recorded FORCE INDEX (PRIMARY) ON recorded.id = CONCAT('commit:', given.run_id)
  WHERE delivery.id IS NULL AND (${IS_NEW_RUN}
    OR given.id = given.delivery_id AND (${showsFinished("run")} OR ${showsFinished("recorded")}))`,

    // A finish needs no answer, so it needs no read. An expired row that is not yet swept counts as empty.
    finish: `INSERT INTO ${table} (id, version, automatic_finished, redelivery_finished, retain_until)
  SELECT new_id, first_version, attempt = 0, attempt, ${NOW} + retain_ms
  FROM JSON_TABLE(${LIST} COLUMNS (
    new_id ${TEXT} PATH '$.id',
    first_version BIGINT PATH '$.version',
    finisher ${TEXT} PATH '$.owner',
    attempt BIGINT PATH '$.redeliveryAttempt',
    retain_ms BIGINT PATH '$.retainMs')) AS given
  ON DUPLICATE KEY UPDATE
    version = version + 1,
    automatic_finished = attempt = 0 OR (GREATEST(lease_until, retain_until) > ${NOW} AND automatic_finished),
    redelivery_finished = GREATEST(attempt, IF(GREATEST(lease_until, retain_until) > ${NOW}, redelivery_finished, 0)),
    owner = IF(GREATEST(lease_until, retain_until) > ${NOW} AND owner <> finisher, owner, NULL),
    lease_until = IF(owner <> finisher, lease_until, 0),
    retain_until = GREATEST(retain_until, ${NOW} + retain_ms)`,

    // Sent before a write, so that a locked row fails at once. A write has no NOWAIT of its own.
    failIfLocked: (count: number) => `SELECT COUNT(*) FROM ${table} FORCE INDEX (PRIMARY)
  WHERE id IN (${Array(count).fill("FROM_BASE64(?)").join(", ")}) FOR UPDATE NOWAIT`,

    sweep: `DELETE ${table} FROM (
    SELECT id FROM ${table} FORCE INDEX (expiry) WHERE held IN (0, 1) AND expires_at <= ${NOW}
    LIMIT ${SWEEP_ROWS} FOR UPDATE SKIP LOCKED) AS expired
  STRAIGHT_JOIN ${table} FORCE INDEX (PRIMARY) ON ${table}.id = expired.id`,

    heldRuns: (limit: number) => `SELECT CONCAT_WS(' ', HEX(id), HEX(owner), lease_until) AS line
  FROM ${table} FORCE INDEX (expiry)
  WHERE held = 1 AND expires_at > ${NOW} AND lease_until > ${NOW}
  ORDER BY owner LIMIT ${limit}`,

    // In a user's transaction: locks the run's commit row, but records nothing yet.
    sign: `INSERT INTO ${table} (id, version, owner) VALUES (FROM_BASE64(?), 1, ?)
  ON DUPLICATE KEY UPDATE owner = ?`,

    // Records the run in a signed row. A rollback removes the signature, so after one this matches no row.
    fillIn: `UPDATE ${table}
  SET automatic_finished = ?, redelivery_finished = ?, retain_until = ?, owner = NULL
  WHERE id = FROM_BASE64(?) AND owner = ?`,
  };
}

/** The statements for one table. */
export type MysqlStatements = ReturnType<typeof mysqlStatements>;

/**
 * The SQL that creates the MySQL stores' table, for a migration. It is one statement, and can be run twice.
 *
 * @example
 * await pool.query(mysqlCallbackSchema());
 */
export const mysqlCallbackSchema = (options: MysqlSchemaOptions = {}): string =>
  mysqlStatements(options).schema;
