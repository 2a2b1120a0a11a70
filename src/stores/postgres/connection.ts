import type { Apply } from "../../claims/backend.js";
import { checkOption } from "../../support/options.js";
import { nodeModules } from "../../support/runtime.js";
import { fieldOf, hasMethods } from "../../support/values.js";
import { type Driver, driverOf, isNeonHttp, type PostgresClient, type Query } from "./client.js";
import { joinedTransaction } from "./errors.js";
import { oneAtATime } from "./one-at-a-time.js";
import { isPgPool, pgPoolQuery } from "./pg-pool.js";
import { isSqlPool, sqlPoolConnection } from "./sql-pool.js";

/** The stores' own way to the database. */
export interface Connection extends Driver {
  /** Whether calls may share a statement. Not if the client could pick a database by who is calling. */
  sharesRoundTrips: boolean;
  /** Wraps the backend's `apply`, if the connection must know which runs are held. */
  watch?(apply: Apply): Apply;
}

interface PgClient {
  /** "T" in a transaction, and "E" in a failed one. */
  getTransactionStatus(): string | null;
}

interface Pglite {
  isInTransaction(): boolean;
}

/** On a lone pg connection, a statement that meets an open transaction fails. */
function pgClientQuery(client: PgClient, query: Query): Query {
  function checkIdle(): void {
    const status = client.getTransactionStatus();
    if (status === "T" || status === "E") throw joinedTransaction();
  }
  // One statement at a time, so that the status is that of the moment.
  return oneAtATime(async (text, values) => {
    checkIdle();
    const rows = await query(text, values);
    // A BEGIN may have been queued ahead of the statement.
    checkIdle();
    return rows;
  });
}

/** Checked only afterwards: PGlite holds a statement back during `transaction()`, but not after a plain BEGIN. */
function pgliteQuery(client: Pglite, query: Query): Query {
  return async (text, values) => {
    const rows = await query(text, values);
    if (client.isInTransaction()) throw joinedTransaction();
    return rows;
  };
}

/** Whether `query` is the driver's own: defined by the class that defines `sibling`, and not replaced since. */
function hasOwnQuery(client: object, sibling: string): boolean {
  let owner = client;
  while (!Object.hasOwn(owner, "query") && Object.getPrototypeOf(owner)) owner = Object.getPrototypeOf(owner);
  return owner !== client && Object.hasOwn(owner, sibling);
}

/** Adapts the stores' client, or refuses it by name. */
export function connectionOf(client: PostgresClient): Connection {
  const { name, query } = driverOf(client, "client");
  const isDirect = !nodeModules().getBuiltinModule?.("node:util").types.isProxy(client);

  if (isNeonHttp(client)) return { name, query, sharesRoundTrips: isDirect };
  if (isSqlPool(client)) return { name, sharesRoundTrips: isDirect, ...sqlPoolConnection(client) };
  if (isPgPool(client)) {
    return {
      name,
      query: pgPoolQuery(client),
      sharesRoundTrips: isDirect && hasOwnQuery(client, "newClient"),
    };
  }
  if (hasMethods(client, "isInTransaction")) {
    return { name, query: pgliteQuery(client as unknown as Pglite, query), sharesRoundTrips: isDirect };
  }
  if (hasMethods(client, "getTransactionStatus")) {
    const sharesRoundTrips = isDirect && hasOwnQuery(client, "getTransactionStatus");
    return { name, query: pgClientQuery(client as unknown as PgClient, query), sharesRoundTrips };
  }

  const isOldPgClient = fieldOf(client, "connectionParameters") !== undefined;
  checkOption(
    !isOldPgClient,
    "client",
    "a pool, or a pg Client that is new enough to have getTransactionStatus()",
  );
  return { name, query, sharesRoundTrips: false };
}
