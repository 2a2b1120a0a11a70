import { checkOption } from "../options.js";
import { ignore } from "../time.js";
import { describeClient, hasMethods } from "./calls.js";
import { sharedConnection } from "./transaction.js";

/** A pg pool or client, PGlite, one of their transactions, or anything else with such a `query`. */
export interface QueryClient {
  query(text: string, values: string[]): PromiseLike<{ rows: unknown[] }>;
}

/** A postgres.js `sql`, or one of its transactions. */
export interface PostgresJsClient {
  unsafe(text: string, values: string[]): PromiseLike<readonly unknown[]>;
}

/** The part of a PostgreSQL client that is used here. */
export type PostgresClient = QueryClient | PostgresJsClient;

/** Runs one unnamed statement and gives its rows. */
export type Query = (text: string, values?: unknown[]) => Promise<readonly unknown[]>;

/** The error for stores whose one connection is also used for transactions. */
export const joinedTransaction = () =>
  sharedConnection("Give the stores a pool, or a connection that runs no transactions.");

/** Adapts a client, or refuses it by name. */
export function queryOf(client: PostgresClient, name: string): Query {
  if (hasMethods(client, "unsafe")) {
    return async (text, values = []) => await (client as PostgresJsClient).unsafe(text, values as string[]);
  }
  checkOption(
    hasMethods(client, "query"),
    name,
    `a pg, postgres.js or PGlite client, not ${describeClient(client)}`,
  );
  return async (text, values = []) => (await (client as QueryClient).query(text, values as string[])).rows;
}

/** Like `queryOf`, but a lone pg connection gets one statement at a time, and none inside a transaction. */
export function storeQueryOf(client: PostgresClient): Query {
  const query = queryOf(client, "client");
  if (!hasMethods(client, "getTransactionStatus")) return query;

  const connection = client as unknown as { getTransactionStatus(): string | null };
  const checkIdle = () => {
    const status = connection.getTransactionStatus();
    if (status === "T" || status === "E") throw joinedTransaction();
  };
  let previous: Promise<unknown> | undefined;
  return (text, values) => {
    const result = Promise.resolve(previous).then(async () => {
      checkIdle();
      const rows = await query(text, values);
      // A BEGIN may have been queued ahead of the statement.
      checkIdle();
      return rows;
    });
    previous = result.catch(ignore);
    return result;
  };
}
