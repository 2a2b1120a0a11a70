import { toHex } from "../../protocol/signature.js";
import { checkOption } from "../../support/options.js";
import { describeType, fieldOf, hasMethods, isObject } from "../../support/values.js";
import { isOrmClient, type OrmClient, refuseUnadaptedOrm } from "../shared/orm-client.js";
import { unexpectedReply } from "../shared/replies.js";

/** A pg pool or client, PGlite or one of its transactions, or anything else with such a `query`. */
export interface QueryClient {
  query(text: string, values: string[]): PromiseLike<{ rows: unknown[] }>;
}

/** A postgres.js or Bun `sql`, or one of its transactions. */
export interface PostgresJsClient {
  unsafe(text: string, values: string[]): PromiseLike<readonly unknown[]>;
}

/** Neon's `neon()`, which queries over HTTP. */
export interface NeonHttpClient {
  query(text: string, values: string[], options: { fullResults: true }): PromiseLike<{ rows: unknown[] }>;
  transaction: unknown;
}

/** The part of a PostgreSQL client that is used here. */
export type PostgresClient = QueryClient | PostgresJsClient | NeonHttpClient | OrmClient;

/** Runs one unnamed statement, and gives its rows as the client does. */
export type Query = (text: string, values: string[]) => Promise<unknown>;

/** A client, adapted. */
export interface Driver {
  /** For error messages. */
  name: string;
  query: Query;
}

/** Whether this is Neon's `neon()`. Its `unsafe` only builds a fragment. */
export const isNeonHttp = (client: unknown): client is NeonHttpClient =>
  typeof client === "function" && hasMethods(client, "query", "transaction", "unsafe");

/** Whether this is Bun's `sql`, or one of its transactions. */
const isBunSql = (client: unknown): boolean => hasMethods(client, "unsafe", "flush");

/** A value as a SQL expression. It is in hexadecimal, so that nothing in it can be read as SQL. */
function hexLiteral(value: string): string {
  return `convert_from(decode('${toHex(new TextEncoder().encode(value))}', 'hex'), 'UTF8')`;
}

/** Bun names every statement that has parameters, which fails behind PgBouncer. So it is given none. */
export const withValuesInPlace = (text: string, values: string[]): string =>
  text.replace(/\$(\d+)/g, (_, position) => hexLiteral(values[position - 1] as string));

/** Adapts a client, or refuses it by name. `option` is what the user passed it as. */
export function driverOf(client: PostgresClient, option: string): Driver {
  if (isOrmClient(client)) {
    return { name: client.orm, query: (text, values) => client.runSql("postgres", text, values) };
  }

  refuseUnadaptedOrm(client, option, "a PostgreSQL client");

  if (isNeonHttp(client)) {
    return {
      name: "Neon",
      query: async (text, values) => fieldOf(await client.query(text, values, { fullResults: true }), "rows"),
    };
  }

  if (hasMethods(client, "unsafe")) {
    const sql = client as PostgresJsClient;
    return isBunSql(sql)
      ? {
          name: "Bun.sql",
          query: async (text, values) => await sql.unsafe(withValuesInPlace(text, values), []),
        }
      : { name: "postgres.js", query: async (text, values) => await sql.unsafe(text, values) };
  }

  checkOption(
    !hasMethods(client, "querySync"),
    option,
    "a pg.native Pool or Client, not pg-native's own class",
  );
  const isOldNeon = typeof client === "function" && hasMethods(client, "transaction");
  checkOption(!isOldNeon, option, "a neon() from version 1 or newer of @neondatabase/serverless");
  const clients = "a pg, postgres.js, PGlite, Neon or Bun.sql client";
  checkOption(hasMethods(client, "query"), option, `${clients}, not ${describeType(client)}`);
  return {
    name: `The PostgreSQL client (${describeType(client)})`,
    query: async (text, values) => fieldOf(await (client as QueryClient).query(text, values), "rows"),
  };
}

/** Runs a statement whose reply is one row of one text value, and gives that. */
export async function queryText(driver: Driver, text: string, values: string[] = []): Promise<string> {
  const rows = await driver.query(text, values);
  const row: unknown = Array.isArray(rows) && rows.length === 1 ? rows[0] : undefined;
  // By position, since a client may rename columns or give rows as arrays.
  const columns = isObject(row) ? Object.values(row) : [];
  const [reply] = columns;
  if (columns.length !== 1 || typeof reply !== "string") throw unexpectedReply(driver.name, rows);
  return reply;
}
