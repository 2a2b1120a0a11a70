import { checkOption } from "../../support/options.js";
import { describeClient, hasMethods } from "../shared/calls.js";
import { sharedConnection } from "../shared/transaction.js";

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
export type Query = (text: string, values?: string[]) => Promise<readonly unknown[]>;

/** The error for stores whose one connection is also used for transactions. */
export const joinedTransaction = () =>
  sharedConnection("Give the stores a pool, or a connection that runs no transactions.");

/** Adapts a client, or refuses it by name. */
export function queryOf(client: PostgresClient, name: string): Query {
  if (hasMethods(client, "unsafe")) {
    return async (text, values = []) => await (client as PostgresJsClient).unsafe(text, values);
  }
  checkOption(
    hasMethods(client, "query"),
    name,
    `a pg, postgres.js or PGlite client, not ${describeClient(client)}`,
  );
  return async (text, values = []) => (await (client as QueryClient).query(text, values)).rows;
}

interface Connection {
  /** postgres.js's. */
  options?: { max?: number };
  /** pg's: "I" when idle. */
  getTransactionStatus(): string | null;
  /** PGlite's. */
  isInTransaction(): boolean;
}

/** Lets at most `limit` statements be under way. The rest wait their turn. */
function atMost(limit: number, query: Query): Query {
  const waiting: (() => void)[] = [];
  let free = limit;
  return async (text, values) => {
    if (free-- <= 0) await new Promise<void>((turn) => waiting.push(turn));
    try {
      return await query(text, values);
    } finally {
      free++;
      waiting.shift()?.();
    }
  };
}

/** Like `queryOf`, but on a lone connection a statement that meets an open transaction fails. */
export function storeQueryOf(client: PostgresClient): Query {
  const query = queryOf(client, "client");
  const connection = client as unknown as Connection;

  // Past its pool's size postgres.js pipelines statements on a busy connection, which hangs behind PgBouncer.
  if (hasMethods(client, "unsafe")) return atMost(connection.options?.max || Infinity, query);

  // Only afterwards: PGlite holds a statement back during `transaction()`, but not after a plain BEGIN.
  if (hasMethods(client, "isInTransaction")) {
    return async (text, values) => {
      const rows = await query(text, values);
      if (connection.isInTransaction()) throw joinedTransaction();
      return rows;
    };
  }

  const isLonePg = hasMethods(client, "escapeIdentifier");
  if (!isLonePg) return query;
  const expected = "a pool, or a pg Client that is new enough to have getTransactionStatus()";
  checkOption(hasMethods(client, "getTransactionStatus"), "client", expected);
  const checkIdle = () => {
    const status = connection.getTransactionStatus();
    if (status === "T" || status === "E") throw joinedTransaction();
  };
  // One statement at a time, so that the status is that of the moment.
  return atMost(1, async (text, values) => {
    checkIdle();
    const rows = await query(text, values);
    // A BEGIN may have been queued ahead of the statement.
    checkIdle();
    return rows;
  });
}
