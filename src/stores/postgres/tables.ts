import { CallbackError, hasCode } from "../../support/errors.js";
import { unexpectedReply } from "../shared/replies.js";
import { type Driver, queryText } from "./client.js";
import { hasSqlState } from "./errors.js";
import type { Names } from "./names.js";
import { revokeStatement, setUpStatement, TABLES_OFF_PATH } from "./schema.js";
import { locateStatement, type Statements, statementsFor } from "./statements.js";

/** The tables, as they were found. */
export interface Place {
  statements: Statements;
  /** Whether only the function of release 0.1 is there. */
  needsUpgrade: boolean;
  /** Whether `PUBLIC`, `anon` or `authenticated` has a right on them. */
  exposed: boolean;
}

/** The stores' tables in one database. */
export interface Tables {
  /** Where they were last found. */
  readonly place: Place | undefined;
  /** Runs `use` on the tables, after finding them or setting them up if need be. */
  forWriting<T>(use: (place: Place) => Promise<T>): Promise<T>;
  /** Likewise, but sets nothing up. Gives `undefined` if the first claim has yet to create the tables. */
  forReading<T>(use: (place: Place) => Promise<T>): Promise<T | undefined>;
}

const NOT_PERMITTED = ["42501"];
// An undefined schema, table or function.
const MISSING = ["3F000", "42P01", "42883"];
// Not permitted, a table that stays locked, or a statement timeout.
const CANNOT_UPGRADE = [...NOT_PERMITTED, "55P03", "57014"];

const unavailable = (message: string, cause?: unknown) =>
  new CallbackError("store_unavailable", message, { cause });

/** The error for tables that are not there. */
export const tablesMissing = ({ schema, claims }: Names): CallbackError =>
  unavailable(
    `The table ${claims} does not exist, in the schema ${schema} or on the search path. ` +
      "Run the SQL of postgresCallbackSchema() in a migration.",
  );

/** Looks for the tables. It only reads the catalog, so it is safe in a user's transaction. */
export async function locate(driver: Driver, names: Names): Promise<Place | undefined> {
  const reply = await queryText(driver, locateStatement(names));
  if (reply === "missing") return undefined;
  const [, where, version, access] = /^(schema|path) (v1|v2) (exposed|private)$/.exec(reply) ?? [];
  if (!where) throw unexpectedReply(driver.name, reply);
  return {
    // Tables on the search path are left to it, since a wrapper may give each tenant a path of its own.
    statements: statementsFor(names, where === "schema" ? `"${names.schema}".` : ""),
    needsUpgrade: version === "v1",
    exposed: access === "exposed",
  };
}

function explainFailedSetUp(error: unknown, { schema, claims }: Names): unknown {
  if (hasSqlState(error, [TABLES_OFF_PATH])) {
    return unavailable(
      `The table ${claims} exists, but not on the search path. Set the schema option to its schema to keep ` +
        `using it, or to "${schema}" to start with empty tables.`,
      error,
    );
  }
  if (!hasSqlState(error, NOT_PERMITTED)) return error;
  return unavailable(
    `This role may not create the stores' tables in the schema ${schema}. Have an administrator run ` +
      `CREATE SCHEMA "${schema}" AUTHORIZATION <this role>, or set the schema option to one that it may create in.`,
    error,
  );
}

/** Finds the tables on first use, and again if they go missing. */
export function tablesOn(driver: Driver, names: Names, createTables: boolean): Tables {
  let known: Place | undefined;

  async function setUp(): Promise<Place | undefined> {
    const failure = await driver.query(setUpStatement(names), []).then(
      () => undefined,
      (error: unknown) => ({ error }),
    );
    const place = await locate(driver, names);
    // After a failure, another instance may have done it. Or else the function of release 0.1 will serve.
    const usable = place && (!place.needsUpgrade || hasSqlState(failure?.error, CANNOT_UPGRADE));
    if (failure && !usable) throw explainFailedSetUp(failure.error, names);
    return place;
  }

  async function revoke(): Promise<Place | undefined> {
    try {
      await driver.query(revokeStatement(names), []);
    } catch (error) {
      if (!hasSqlState(error, NOT_PERMITTED)) throw error;
    }
    return locate(driver, names);
  }

  async function find(): Promise<Place> {
    let place = await locate(driver, names);
    if (createTables && (!place || place.needsUpgrade)) place = await setUp();
    if (place?.exposed) place = await revoke();
    if (!place) throw tablesMissing(names);
    if (place.exposed) {
      throw unavailable(
        `PUBLIC, anon or authenticated has rights on ${names.claims} or ${names.commits}, and this role cannot ` +
          "revoke them. Grant this role its own, then run the SQL of postgresCallbackSchema() as the tables' owner.",
      );
    }
    known = place;
    return place;
  }

  function explainRefusal(error: unknown): never {
    if (hasCode(error, "store_unavailable") || !hasSqlState(error, NOT_PERMITTED)) throw error;
    throw unavailable(
      `This role may not use the stores. Grant it SELECT, INSERT, UPDATE and DELETE on ${names.claims} and ` +
        `${names.commits}, EXECUTE on ${names.apply}, and USAGE on their schema.`,
      error,
    );
  }

  /** Each caller searches for the tables itself: on Workers one request may not wait for another's I/O. */
  async function useOrSearch<T, Found>(use: (place: Place) => Promise<T>, search: () => Promise<Found>) {
    try {
      if (known) return await use(known);
    } catch (error) {
      if (!hasSqlState(error, MISSING)) explainRefusal(error);
    }
    return search().catch(explainRefusal);
  }

  return {
    get place() {
      return known;
    },
    forWriting: (use) => useOrSearch(use, async () => use(await find())),
    forReading: (use) =>
      useOrSearch(use, async () => {
        const place = await locate(driver, names);
        if (!place && !createTables) throw tablesMissing(names);
        return place && use(place);
      }),
  };
}
