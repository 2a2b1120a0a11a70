import type { Apply } from "../../claims/backend.js";
import { checkOption } from "../../support/options.js";
import { fieldOf, hasMethods } from "../../support/values.js";
import { isDriversOwn, isProxy } from "../shared/driver.js";
import { isOrmClient } from "../shared/orm-client.js";
import {
  type Driver,
  driverOf,
  isNeonHttp,
  type PostgresClient,
  type Query,
  type QueryClient,
} from "./client.js";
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

interface PgClient extends QueryClient {
  /** "T" in a transaction, and "E" in a failed one. */
  getTransactionStatus(): string | null;
}

interface Pglite {
  isInTransaction(): boolean;
}

const isPgClient = (client: unknown): client is PgClient => hasMethods(client, "getTransactionStatus");
const isPglite = (client: unknown): client is Pglite => hasMethods(client, "isInTransaction");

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

/** Adapts the stores' client, or refuses it by name. */
export function connectionOf(client: PostgresClient): Connection {
  // Through an ORM, the stores could neither get past a full pool nor see an open transaction on a lone client.
  const driver = isOrmClient(client) ? client.driver : undefined;
  if (isPgPool(driver) || isSqlPool(driver) || isPgClient(driver)) return connectionOf(driver);

  const { name, query } = driverOf(client, "client");

  // These three clients are functions, with no class for `isDriversOwn` to check.
  const isDirect = !isProxy(client);
  if (isNeonHttp(client)) return { name, query, sharesRoundTrips: isDirect };
  if (isSqlPool(client)) return { name, sharesRoundTrips: isDirect, ...sqlPoolConnection(client) };

  if (isPgPool(client)) {
    return { name, query: pgPoolQuery(client), sharesRoundTrips: isDriversOwn(client, "query", "newClient") };
  }
  if (isPglite(client)) {
    const sharesRoundTrips = isDriversOwn(client, "query", "describeQuery");
    return { name, query: pgliteQuery(client, query), sharesRoundTrips };
  }
  if (isPgClient(client)) {
    const sharesRoundTrips = isDriversOwn(client, "query", "getTransactionStatus");
    return { name, query: pgClientQuery(client, query), sharesRoundTrips };
  }

  const isOldPgClient = fieldOf(client, "connectionParameters") !== undefined;
  checkOption(
    !isOldPgClient,
    "client",
    "a pool, or a pg Client that is new enough to have getTransactionStatus()",
  );
  return { name, query, sharesRoundTrips: false };
}
