import { checkOption } from "../../support/options.js";
import { type SqlSchemaOptions, tablePrefixOf } from "../shared/sql.js";

/** Options of `postgresCallbackSchema`. */
export interface PostgresSchemaOptions extends SqlSchemaOptions {
  /** The schema of a new install, letter case included. Default `greatwait`. */
  schema?: string | undefined;
}

/** What the stores' objects are called. They are checked, since they become SQL. */
export interface Names {
  schema: string;
  /** Whether the user named the schema. */
  schemaIsChosen: boolean;
  claims: string;
  /** Users' transactions write here, so that their row locks never hold up a claim or a renewal. */
  commits: string;
  apply: string;
  /** The function of release 0.1. */
  applyV1: string;
}

/** Checks the options, and gives the names. */
export function namesOf(options: PostgresSchemaOptions): Names {
  const { schema = "greatwait" } = options;
  checkOption(
    typeof schema === "string" && /^(?!pg_)[\w-]{1,63}$/.test(schema),
    "schema",
    "1 to 63 letters, digits, underscores and hyphens, not starting with pg_",
  );
  const prefix = tablePrefixOf(options);
  return {
    schema,
    schemaIsChosen: options.schema !== undefined,
    claims: `${prefix}claims_v1`,
    commits: `${prefix}commits_v1`,
    apply: `${prefix}apply_v2`,
    applyV1: `${prefix}apply_v1`,
  };
}
