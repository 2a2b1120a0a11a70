import { claimRules, type SqlSchemaOptions, SWEEP_ROWS, tablePrefixOf } from "../shared/sql.js";

const NOW = "statement_timestamp()";
const NEVER = "'-infinity'";
const after = (ms: string) => `${NOW} + call.${ms} * interval '1 millisecond'`;

/** What the function answers, in place of letters, when it finds itself inside another transaction. */
export const JOINED_TRANSACTION = "joined";

const rules = claimRules({
  greatest: "greatest",
  now: NOW,
  never: NEVER,
  attempt: "call.attempt",
  strict: "call.strict",
});
const COMMIT_LIVE = `r.retain_until > ${NOW}`;

const FACTS = `automatic_finished boolean NOT NULL DEFAULT false,
      redelivery_finished bigint NOT NULL DEFAULT 0,
      retain_until timestamptz NOT NULL DEFAULT ${NEVER}`;

/** A batch's calls as rows, from the function's arrays. */
const CALLS = `unnest(ids, owners, durations, attempts, stricts) WITH ORDINALITY
        AS call (id, owner, ms, attempt, strict, place)`;

/**
 * The function that applies a batch of one operation, and answers with a letter for each call. It is a
 * function so that the server keeps its plans, with no named statement or session state. Rows are always
 * locked in order of id, so that two batches cannot deadlock.
 */
function applyFunction(name: string, claims: string, commits: string): string {
  const committed = `EXISTS (SELECT FROM ${commits} r WHERE r.id = call.id AND ${rules.finishedIf(COMMIT_LIVE)} OFFSET 0)`;
  const sweep = (table: string, expired: string) => `DELETE FROM ${table} WHERE ctid = ANY (ARRAY(
        SELECT ctid FROM ${table} r WHERE ${expired} LIMIT ${SWEEP_ROWS} FOR UPDATE SKIP LOCKED))`;
  return `CREATE OR REPLACE FUNCTION ${name}(
    operation text, sweep boolean, ids text[], owners text[], durations bigint[], attempts bigint[], stricts boolean[]
  ) RETURNS text LANGUAGE plpgsql
  -- A plan made while the table was small must still suit it when it is large.
  SET plan_cache_mode = force_generic_plan SET enable_seqscan = off SET enable_bitmapscan = off SET jit = off
  AS $apply$
  DECLARE
    won text[];
    answers text := repeat('c', cardinality(ids));
  BEGIN
    -- Not an error: that would abort the other transaction, and turn its COMMIT into a silent rollback.
    IF pg_current_xact_id_if_assigned() IS NOT NULL THEN
      RETURN '${JOINED_TRANSACTION}';
    END IF;

    IF operation = 'finish' THEN
      INSERT INTO ${claims} AS r (id, owner, automatic_finished, redelivery_finished, retain_until)
      SELECT call.id, call.owner, call.attempt = 0, call.attempt, ${after("ms")} FROM ${CALLS}
      ORDER BY call.id COLLATE "C"
      ON CONFLICT (id) DO UPDATE SET ${rules.recordFinish};
      RETURN answers;
    ELSIF operation = 'claim' THEN
      WITH written AS (
        INSERT INTO ${claims} AS r (id, owner, lease_until)
        SELECT call.id, call.owner, ${after("ms")} FROM ${CALLS}
        WHERE call.id LIKE 'delivery:%' OR NOT ${committed}
        ORDER BY call.id COLLATE "C"
        ON CONFLICT (id) DO UPDATE SET ${rules.takeLease}
        WHERE ${rules.free} AND NOT EXISTS (SELECT FROM ${CALLS} WHERE call.id = r.id AND ${rules.finished})
        RETURNING r.id
      ) SELECT array_agg(id) INTO won FROM written;
    ELSE
      PERFORM FROM ${claims} WHERE id = ANY (ids) ORDER BY id FOR UPDATE;
      WITH written AS (
        UPDATE ${claims} r SET
          owner = CASE WHEN operation = 'renew' THEN r.owner END,
          lease_until = CASE WHEN operation = 'renew' THEN greatest(r.lease_until, ${after("ms")}) ELSE ${NEVER} END
        FROM ${CALLS}
        WHERE r.id = ANY (ids) AND r.id = call.id AND r.owner = call.owner AND ${rules.held}
        RETURNING r.id
      ) SELECT array_agg(id) INTO won FROM written;
    END IF;

    IF cardinality(won) IS DISTINCT FROM cardinality(ids) THEN
      SELECT string_agg(CASE
        WHEN call.id = ANY (won) THEN 'c'
        WHEN EXISTS (SELECT FROM ${claims} r WHERE r.id = call.id AND ${rules.finished} OFFSET 0)
          OR ${committed} THEN 'f'
        ELSE 'b' END, '' ORDER BY call.place)
      INTO answers FROM ${CALLS};
    END IF;

    -- Last, and skipping locked rows, so that it never waits.
    IF sweep THEN
      ${sweep(claims, rules.expired)};
      ${sweep(commits, `r.retain_until <= ${NOW}`)};
    END IF;
    RETURN answers;
  END $apply$`;
}

/** The PostgreSQL stores' SQL. */
export function postgresStatements(options: SqlSchemaOptions) {
  const prefix = tablePrefixOf(options);
  const claims = `${prefix}claims_v1`;
  // Users' transactions write here, so that their row locks can never hold up a batch on the claims.
  const commits = `${prefix}commits_v1`;
  const apply = `${prefix}apply_v1`;

  // Not "IF NOT EXISTS": for an index, that waits for every open transaction on the table.
  const create = (table: string, columns: string, expiry: string) => `
  IF NOT EXISTS (SELECT FROM pg_tables WHERE tablename = '${table}' AND schemaname = current_schema()) THEN
    CREATE TABLE ${table} (
      id text COLLATE "C" PRIMARY KEY,
      ${columns}
    );
    CREATE INDEX ${table}_expiry ON ${table} (${expiry});
  END IF;`;
  const lease = `owner text,\n      lease_until timestamptz NOT NULL DEFAULT ${NEVER},\n      `;
  const call =
    "(SELECT $1::text AS id, $2::text::bigint AS ms, $3::text::bigint AS attempt, $4::text::boolean AS strict) call";

  return {
    schema: `DO $schema$ BEGIN
  PERFORM pg_advisory_xact_lock(hashtext('${claims}'));
  ${create(claims, lease + FACTS, "greatest(lease_until, retain_until)")}
  ${create(commits, FACTS, "retain_until")}

  ${applyFunction(apply, claims, commits)};
END $schema$;
`,
    // Every value goes as text, the one type that all drivers send alike.
    apply: `SELECT ${apply}($1::text, $2::text::boolean, $3::text::text[], $4::text::text[],
      $5::text::bigint[], $6::text::bigint[], $7::text::boolean[])`,
    // It takes the lock that the insert takes anyway, but fails outside a transaction.
    requireTransaction: `LOCK TABLE ${commits} IN ROW EXCLUSIVE MODE`,
    commit: `
      INSERT INTO ${commits} AS r (id, automatic_finished, redelivery_finished, retain_until)
      SELECT call.id, call.attempt = 0, call.attempt, ${after("ms")} FROM ${call}
      WHERE NOT EXISTS (SELECT FROM ${claims} r WHERE r.id = call.id AND ${rules.finished})
      ON CONFLICT (id) DO UPDATE SET ${rules.addFactsIf(COMMIT_LIVE)}
      WHERE NOT EXISTS (SELECT FROM ${call} WHERE ${rules.finishedIf(COMMIT_LIVE)})
      RETURNING r.id`,
  };
}

/**
 * The SQL that creates the PostgreSQL stores' two tables and one function, for a migration. It is one
 * statement, and can be run twice.
 *
 * @example
 * await pool.query(postgresCallbackSchema());
 */
export const postgresCallbackSchema = (options: SqlSchemaOptions = {}): string =>
  postgresStatements(options).schema;
