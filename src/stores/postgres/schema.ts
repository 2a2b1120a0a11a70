import { applyFunction } from "./apply-function.js";
import { type Names, namesOf, type PostgresSchemaOptions } from "./names.js";

/** The roles that anyone can act as: `PUBLIC`, and those behind the public keys of Supabase and its like. */
export const OPEN_ROLES =
  "SELECT 0::oid UNION ALL SELECT oid FROM pg_roles WHERE rolname IN ('anon', 'authenticated')";

/** The SQLSTATE of a set-up that finds the tables of release 0.1 off the search path. */
export const TABLES_OFF_PATH = "GW001";

/** Runs steps in one statement, one instance at a time. `home` is the schema of the tables, if they exist. */
const inBlock = ({ schema, claims }: Names, steps: string[]) => `DO $schema$
DECLARE
  callers_path constant text := current_setting('search_path');
  callers_timeout constant text := current_setting('lock_timeout');
  home oid;
  entry record;
BEGIN
  PERFORM pg_advisory_xact_lock(hashtext('${claims}'));
  -- Every claim would queue behind a statement that waits for a table.
  SET LOCAL lock_timeout = '1s';

  -- Tables that exist stay in use: those in the schema, or else those on the search path.
  SELECT n.oid INTO home FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
  WHERE c.relname = '${claims}' AND (n.nspname = '${schema}' OR pg_table_is_visible(c.oid))
  ORDER BY n.nspname = '${schema}' DESC;
${steps.join("\n")}

  -- A migration may go on in the same transaction.
  PERFORM set_config('search_path', callers_path, true), set_config('lock_timeout', callers_timeout, true);
END $schema$;
`;

const createSchema = ({ schema, schemaIsChosen, claims, applyV1 }: Names) => `
  IF home IS NULL THEN
    -- Starting afresh beside the tables of release 0.1 would forget what has finished.
    IF ${!schemaIsChosen} AND EXISTS (
      SELECT FROM pg_class c JOIN pg_proc p ON p.pronamespace = c.relnamespace
      WHERE c.relname = '${claims}' AND p.proname = '${applyV1}'
    ) THEN
      RAISE '${claims} is not on the search path. Name its schema in the schema option.'
      USING ERRCODE = '${TABLES_OFF_PATH}';
    END IF;
    -- Not "IF NOT EXISTS", which needs the right to create even when there is nothing to do.
    IF NOT EXISTS (SELECT FROM pg_namespace WHERE nspname = '${schema}') THEN
      CREATE SCHEMA "${schema}";
    END IF;
    SELECT oid INTO home FROM pg_namespace WHERE nspname = '${schema}';
  END IF;`;

function createObjects(names: Names): string {
  const { claims, commits, apply } = names;
  return `
  PERFORM set_config('search_path', home::regnamespace || ', pg_temp', true);
  IF NOT EXISTS (SELECT FROM pg_class WHERE relnamespace = home AND relname = '${claims}') THEN
    CREATE TABLE ${claims} (
      id text COLLATE "C" PRIMARY KEY,
      owner text,
      lease_until timestamptz NOT NULL DEFAULT '-infinity',
      automatic_finished boolean NOT NULL DEFAULT false,
      redelivery_finished bigint NOT NULL DEFAULT 0,
      retain_until timestamptz NOT NULL DEFAULT '-infinity'
    );
    CREATE INDEX ${claims}_expiry ON ${claims} (greatest(lease_until, retain_until));
  END IF;
  IF NOT EXISTS (SELECT FROM pg_class WHERE relnamespace = home AND relname = '${claims}_held') THEN
    CREATE INDEX ${claims}_held ON ${claims} (lease_until) WHERE lease_until <> '-infinity' AND id LIKE 'run:%';
  END IF;
  IF NOT EXISTS (SELECT FROM pg_class WHERE relnamespace = home AND relname = '${commits}') THEN
    CREATE TABLE ${commits} (
      id text COLLATE "C" PRIMARY KEY,
      automatic_finished boolean NOT NULL DEFAULT false,
      redelivery_finished bigint NOT NULL DEFAULT 0,
      retain_until timestamptz NOT NULL DEFAULT '-infinity'
    );
    CREATE INDEX ${commits}_expiry ON ${commits} (retain_until);
  END IF;
  IF NOT EXISTS (SELECT FROM pg_proc WHERE pronamespace = home AND proname = '${apply}') THEN
  ${applyFunction(names)};
  END IF;`;
}

const closeToOpenRoles = ({ claims, commits, apply, applyV1 }: Names) => `
  -- A role that may write the tables may also call the functions, which it may have done as PUBLIC until now.
  FOR entry IN
    SELECT p.oid::regprocedure AS name, writer.grantee FROM pg_proc p, (
      SELECT acl.grantee FROM pg_class c, aclexplode(coalesce(c.relacl, acldefault('r', c.relowner))) acl
      WHERE c.relnamespace = home AND c.relname = '${claims}' AND acl.privilege_type = 'INSERT'
      UNION SELECT roleid FROM pg_auth_members WHERE roleid = to_regrole('pg_write_all_data')
    ) writer
    WHERE p.pronamespace = home AND p.proname IN ('${apply}', '${applyV1}')
      AND writer.grantee NOT IN (${OPEN_ROLES})
  LOOP
    EXECUTE format('GRANT EXECUTE ON FUNCTION %s TO %s', entry.name, entry.grantee::regrole);
    IF NOT has_schema_privilege(entry.grantee, home, 'USAGE') THEN
      EXECUTE format('GRANT USAGE ON SCHEMA %s TO %s', home::regnamespace, entry.grantee::regrole);
    END IF;
  END LOOP;

  FOR entry IN
    SELECT object.name, CASE role.id WHEN 0 THEN 'PUBLIC' ELSE role.id::regrole::text END AS grantee
    FROM (${OPEN_ROLES}) role (id), (
      SELECT 'TABLE ' || oid::regclass, relowner FROM pg_class
      WHERE relnamespace = home AND relname IN ('${claims}', '${commits}')
      UNION ALL
      SELECT 'FUNCTION ' || oid::regprocedure, proowner FROM pg_proc
      WHERE pronamespace = home AND proname IN ('${apply}', '${applyV1}')
    ) object (name, owner)
    WHERE role.id <> object.owner
  LOOP
    EXECUTE format('REVOKE ALL ON %s FROM %s CASCADE', entry.name, entry.grantee);
  END LOOP;`;

/** One statement that creates or upgrades the stores' objects, and closes them to the open roles. */
export const setUpStatement = (names: Names): string =>
  inBlock(names, [createSchema(names), createObjects(names), closeToOpenRoles(names)]);

/** One statement that takes the open roles' rights away, and creates nothing. */
export const revokeStatement = (names: Names): string => inBlock(names, [closeToOpenRoles(names)]);

/**
 * The SQL that creates the PostgreSQL stores' schema, tables and function, or upgrades those of release 0.1
 * in place. It is one statement, and can be run twice.
 *
 * @example
 * await pool.query(postgresCallbackSchema());
 */
export const postgresCallbackSchema = (options: PostgresSchemaOptions = {}): string =>
  setUpStatement(namesOf(options));
