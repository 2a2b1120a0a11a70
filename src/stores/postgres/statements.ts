// Every value goes as text, and every reply is one text value. That is the one type that all drivers and
// ORMs pass alike, whatever their type parsers and transforms.
import { DOUBT_OWNER } from "../../claims/ids.js";
import { LOCK_TIMEOUT } from "./apply-function.js";
import type { Names } from "./names.js";
import { OPEN_ROLES } from "./schema.js";

/** Text values as one array parameter. */
export const textArray = (texts: string[]): string =>
  `{${texts.map((text) => `"${text.replace(/["\\]/g, "\\$&")}"`).join()}}`;

/**
 * Finds the tables, and never fails for want of them. Gives `missing`, or three words: `schema` or `path`;
 * `v2`, or `v1` if the current function is not there; and `exposed` or `private`. A function that anyone may call
 * is harmless, as it runs with its caller's rights. So it counts as exposed only if this role can revoke that.
 */
export const locateStatement = ({ schema, claims, commits, apply, applyV1 }: Names): string => `
  SELECT coalesce((
    SELECT concat_ws(' ',
      CASE WHEN n.nspname = '${schema}' THEN 'schema' ELSE 'path' END,
      CASE WHEN EXISTS (SELECT FROM pg_proc WHERE pronamespace = n.oid AND proname = '${apply}')
        THEN 'v2' ELSE 'v1' END,
      CASE WHEN EXISTS (
        SELECT FROM pg_class t, aclexplode(t.relacl) acl
        WHERE t.relnamespace = n.oid AND t.relname IN ('${claims}', '${commits}')
          AND acl.grantee <> t.relowner AND acl.grantee IN (${OPEN_ROLES})
      ) OR EXISTS (
        SELECT FROM pg_proc p, aclexplode(coalesce(p.proacl, acldefault('f', p.proowner))) acl
        WHERE p.pronamespace = n.oid AND p.proname IN ('${apply}', '${applyV1}') AND pg_has_role(p.proowner, 'USAGE')
          AND acl.grantee <> p.proowner AND acl.grantee IN (${OPEN_ROLES})
      ) THEN 'exposed' ELSE 'private' END)
    FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
    WHERE c.relname = '${claims}' AND (n.nspname = '${schema}' OR pg_table_is_visible(c.oid))
      AND EXISTS (SELECT FROM pg_class WHERE relnamespace = n.oid AND relname = '${commits}')
    ORDER BY n.nspname = '${schema}' DESC LIMIT 1
  ), 'missing') AS reply`;

/**
 * Adds the mark $1 to a setting that lasts only as long as the transaction, or the savepoint. Outside a
 * transaction it is gone by the next statement.
 */
export const MARK_TRANSACTION = `
  SELECT set_config('greatwait.marks', concat(current_setting('greatwait.marks', true), $1::text), true) AS reply`;

/** Gives `inside` if the mark $1 still stands, and otherwise `outside`. */
export const FIND_MARK = `
  SELECT CASE WHEN strpos(current_setting('greatwait.marks', true), $1::text) > 0
    THEN 'inside' ELSE 'outside' END AS reply`;

/** The statements for tables in one place. */
export interface Statements {
  apply: string;
  /** Calls the function of release 0.1, which takes no pairs and gives a letter for each call. */
  applyV1: string;
  /** Gives the time, then the rows of both tables for the ids $1, as JSON; or `joined`, or `replica`. */
  read: string;
  /** Gives up to $1 held runs, as JSON. */
  heldRuns: string;
  /**
   * Records a run, if the mark $1 still stands, and gives `recorded`; otherwise gives `outside`. If the run
   * has finished already it fails, so that the transaction cannot commit even if the error is swallowed.
   */
  commit: string;
}

/** Writes the statements. `qualifier` is the schema and a dot, or nothing for tables on the search path. */
export function statementsFor(names: Names, qualifier: string): Statements {
  const claims = qualifier + names.claims;
  const commits = qualifier + names.commits;
  return {
    apply: `SELECT ${qualifier}${names.apply}($1, $2, $3, $4, $5, $6, $7, $8) AS reply`,

    applyV1: `
      SELECT ${qualifier}${names.applyV1}($1::text, $2::text::boolean, $3::text::text[],
        $4::text::text[], $5::text::bigint[], $6::text::bigint[], $7::text::boolean[]) AS reply
      FROM set_config('lock_timeout', '${LOCK_TIMEOUT}', true)`,

    read: `
      SELECT CASE
        WHEN pg_current_xact_id_if_assigned() IS NOT NULL THEN 'joined'
        WHEN pg_is_in_recovery() THEN 'replica'
        ELSE json_build_object(
          'now', floor(extract(epoch FROM statement_timestamp()) * 1000),
          'rows', coalesce(json_agg(json_build_object(
            'id', id,
            'committed', committed,
            'owner', CASE WHEN lease_until <> '-infinity' THEN owner END,
            'leaseUntil', floor(extract(epoch FROM greatest(lease_until, 'epoch')) * 1000),
            'automaticFinished', automatic_finished,
            'redeliveryFinished', redelivery_finished,
            'retainUntil', floor(extract(epoch FROM greatest(retain_until, 'epoch')) * 1000)
          )), '[]')
        )::text END AS reply
      FROM (
        SELECT id, false AS committed, owner, lease_until, automatic_finished, redelivery_finished, retain_until
        FROM ${claims} WHERE id = ANY ($1::text::text[])
        UNION ALL
        SELECT id, true, NULL, '-infinity', automatic_finished, redelivery_finished, retain_until
        FROM ${commits} WHERE id = ANY ($1::text::text[])
      ) records`,

    heldRuns: `
      SELECT coalesce(json_agg(json_build_object(
        'id', id, 'owner', owner, 'leaseUntil', floor(extract(epoch FROM lease_until) * 1000)
      ) ORDER BY owner COLLATE "C"), '[]')::text AS reply
      FROM (
        SELECT id, owner, lease_until FROM ${claims}
        WHERE lease_until <> '-infinity' AND id LIKE 'run:%' AND lease_until > statement_timestamp()
          AND owner <> '${DOUBT_OWNER}'
        ORDER BY owner COLLATE "C" LIMIT $1::text::int
      ) held`,

    commit: `
      WITH call AS (
        SELECT $2::text AS id, $3::text::bigint AS ms, $4::text::bigint AS attempt, $5::text::boolean AS strict
        WHERE strpos(current_setting('greatwait.marks', true), $1::text) > 0
      ), recorded AS (
        INSERT INTO ${commits} AS c (id, automatic_finished, redelivery_finished, retain_until)
        SELECT id, attempt = 0, attempt, statement_timestamp() + ms * interval '1 millisecond' FROM call
        WHERE NOT EXISTS (
          SELECT FROM ${claims} r
          WHERE r.id = $2::text AND CASE
            WHEN greatest(r.lease_until, r.retain_until) <= statement_timestamp() THEN false
            WHEN call.strict THEN r.automatic_finished OR r.redelivery_finished > 0
            WHEN call.attempt > 0 THEN r.redelivery_finished >= call.attempt
            ELSE r.automatic_finished END)
        ON CONFLICT (id) DO UPDATE SET
          automatic_finished = excluded.automatic_finished
            OR (c.retain_until > statement_timestamp() AND c.automatic_finished),
          redelivery_finished = greatest(excluded.redelivery_finished,
            CASE WHEN c.retain_until > statement_timestamp() THEN c.redelivery_finished END),
          retain_until = greatest(excluded.retain_until, c.retain_until)
        WHERE c.retain_until <= statement_timestamp() OR NOT (
          SELECT CASE
            WHEN call.strict THEN c.automatic_finished OR c.redelivery_finished > 0
            WHEN call.attempt > 0 THEN c.redelivery_finished >= call.attempt
            ELSE c.automatic_finished END FROM call)
        RETURNING id
      )
      SELECT CASE
        WHEN NOT EXISTS (SELECT FROM call) THEN 'outside'
        WHEN EXISTS (SELECT FROM recorded) THEN 'recorded'
        -- Plain SQL has no RAISE, but this cast always fails.
        ELSE (SELECT ('run_already_finished ' || count(*))::int::text FROM recorded) END AS reply`,
  };
}
