import { fieldOf, hasMethods } from "../../support/values.js";

/** The databases that an ORM can be adapted for. */
export type SqlDialect = "postgres" | "mysql";

/** An ORM's transaction or root object, as a function of `greatwait-receiver/orm` adapts it. */
export interface OrmClient {
  /** The ORM's name, for error messages. */
  readonly orm: string;
  /** The ORM's own object. Two clients with the same source use the same connections. */
  readonly source: object;
  /** The driver's pool or connection, if the ORM was built on one that the user made, as Drizzle is. */
  readonly driver?: unknown;
  /**
   * Runs one statement, and gives its rows as objects: none, if it returns none. Placeholders are `$1` and
   * so on for PostgreSQL, and `?` for MySQL. The database's error has its SQLSTATE in `code` on PostgreSQL,
   * and its number in `errno` on MySQL.
   */
  runSql(dialect: SqlDialect, text: string, values: string[]): Promise<unknown[]>;
}

/** Whether a client came from `greatwait-receiver/orm`. */
export const isOrmClient = (client: unknown): client is OrmClient =>
  typeof fieldOf(client, "orm") === "string" && hasMethods(client, "runSql");
