import { checkOption } from "../../support/options.js";
import { ignore, isPromise } from "../../support/time.js";
import { describeType, fieldOf, hasMethods, messageOf } from "../../support/values.js";
import { unexpectedReply } from "../shared/replies.js";
import type { SqliteValue } from "../shared/sqlite-sql.js";

interface SqliteStatement {
  all(...values: SqliteValue[]): unknown[];
}

/** The part of a `node:sqlite`, better-sqlite3, `bun:sqlite` or libsql database that is used here. */
export interface SqliteDatabase {
  exec(sql: string): unknown;
  prepare(sql: string): SqliteStatement;
}

/** A user's database, with its prepared statements. */
export interface Connection {
  /** The driver's class, for error messages. */
  name: string;
  exec(sql: string): void;
  /** Compiles a statement afresh. */
  prepare(sql: string): SqliteStatement;
  /** Gives the driver's reply unchecked. */
  query(sql: string, ...values: SqliteValue[]): unknown;
  /** Opens a transaction, or gives `false` if one is open. Not every driver has a flag for that. */
  begin(sql: "BEGIN" | "BEGIN IMMEDIATE"): boolean;
}

const EXPECTED = "a synchronous node:sqlite, better-sqlite3, bun:sqlite or libsql database";

/** libsql's two classes have the same methods. Of what differs, only `transaction` is free of I/O. */
function isLibsqlPromise(database: unknown): boolean {
  if (!hasMethods(database, "syncUntil", "transaction")) return false;
  const wrapped = (database as { transaction(work: () => void): unknown }).transaction(ignore);
  return fieldOf(wrapped, Symbol.toStringTag) === "AsyncFunction";
}

/** Checks an option that must be a database, without using it yet. */
export function connectionTo(database: SqliteDatabase, optionName: string): Connection {
  const name = describeType(database);
  const refuseIf = (isWrong: boolean, what: string) =>
    checkOption(!isWrong, optionName, `${EXPECTED}, not ${what}`);
  refuseIf(!hasMethods(database, "exec", "prepare"), name);
  refuseIf(hasMethods(database, "batch"), `${name}. For D1, use "greatwait-receiver/d1"`);
  refuseIf(isLibsqlPromise(database), 'one from "libsql/promise". Open the same file with "libsql"');

  /** Any other asynchronous driver shows itself on first use. */
  function synchronous<Reply>(reply: Reply): Reply {
    if (isPromise(reply)) reply.then(ignore, ignore);
    refuseIf(isPromise(reply), `${name}, which gives promises`);
    return reply;
  }

  const exec = (sql: string) => void synchronous(database.exec(sql));

  const prepare = (sql: string) => synchronous(database.prepare(sql));

  const statements = new Map<string, SqliteStatement>();
  function query(sql: string, ...values: SqliteValue[]): unknown {
    const statement = statements.get(sql) ?? prepare(sql);
    if (!hasMethods(statement, "all")) throw unexpectedReply(name, statement);
    statements.set(sql, statement);
    return synchronous(statement.all(...values));
  }

  function begin(sql: string): boolean {
    try {
      exec(sql);
      return true;
    } catch (error) {
      if (messageOf(error).includes("within a transaction")) return false;
      throw error;
    }
  }

  return { name, exec, prepare, query, begin };
}
