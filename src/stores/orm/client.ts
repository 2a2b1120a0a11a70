// What the six adapters share: each ORM has its own placeholders, results and errors.
import { checkOption } from "../../support/options.js";
import { describeType, fieldOf, isObject, messageOf } from "../../support/values.js";
import { type Exits, guardCommit } from "../shared/commit-guard.js";
import type { OrmClient, SqlDialect } from "../shared/orm-client.js";
import { unexpectedReply } from "../shared/replies.js";

/** One statement, with the database's own placeholders. */
export interface Statement {
  dialect: SqlDialect;
  text: string;
  values: string[];
}

/** Throws `invalid_option` unless `valid`, naming the adapter and what it was given. */
export function checkArgument(valid: unknown, adapter: string, expected: string, given: unknown): void {
  checkOption(valid, `The argument of ${adapter}`, `${expected}, not ${describeType(given)}`);
}

/** A statement cut at its placeholders, with a value for each cut. */
export function splitAtPlaceholders({ dialect, text, values }: Statement): {
  pieces: string[];
  values: string[];
} {
  // In a statement with no values, such as the schema, a `$1` belongs to a function's body.
  if (values.length === 0) return { pieces: [text], values };
  if (dialect === "mysql") return { pieces: text.split("?"), values };
  const positions = Array.from(text.matchAll(/\$(\d+)/g), ([, position]) => Number(position));
  return { pieces: text.split(/\$\d+/), values: positions.map((position) => values[position - 1] as string) };
}

/** The result in a `[result, metadata]` reply, as mysql2 and Sequelize give. */
export const firstOf = (result: unknown): unknown =>
  Array.isArray(result) && result.length === 2 ? result[0] : undefined;

/** Finds the rows in a driver's result. */
function rowsOf(orm: string, result: unknown): unknown[] {
  const rows = fieldOf(result, "rows") ?? result;
  if (Array.isArray(rows)) return Array.from(rows);
  // For a write, mysql2 gives a header in place of rows.
  if (fieldOf(rows, "affectedRows") !== undefined) return [];
  throw unexpectedReply(orm, result);
}

// Where Drizzle, TypeORM, Sequelize and Prisma keep the error that they wrap.
const WRAPPED_IN = ["cause", "driverError", "original", "meta", "driverAdapterError"];
const MAX_WRAPPERS = 5;

function innermost(error: unknown, depth = 0): unknown {
  const inner = WRAPPED_IN.map((name) => fieldOf(error, name)).find(isObject);
  return inner && depth < MAX_WRAPPERS ? innermost(inner, depth + 1) : error;
}

/** The database's own error, with its code where `OrmClient` promises it. */
function databaseError(dialect: SqlDialect, error: unknown): unknown {
  const inner = innermost(error);
  const isPrisma = fieldOf(error, "clientVersion") !== undefined;
  if (!isPrisma) return inner;
  // Prisma keeps only the code and the text: as `originalCode` and `originalMessage` since version 7.
  const code = fieldOf(inner, "originalCode") ?? fieldOf(inner, "code");
  if (inner === error || typeof code !== "string") return error;
  const message = messageOf(fieldOf(inner, "originalMessage") ?? inner);
  const codes = dialect === "mysql" ? { errno: Number(code) } : { code };
  return Object.assign(new Error(message, { cause: error }), codes);
}

/** Makes an `OrmClient`. `send` gives the driver's result, and `source` is the ORM's own object. */
export function ormClient(
  orm: string,
  source: object,
  send: (statement: Statement) => PromiseLike<unknown>,
): OrmClient {
  return {
    orm,
    source,
    async runSql(dialect, text, values) {
      let result: unknown;
      try {
        result = await send({ dialect, text, values });
      } catch (error) {
        throw databaseError(dialect, error);
      }
      return rowsOf(orm, result);
    },
  };
}

/** Gives a client its `beforeCommit`, if it is a transaction and so has exits. */
export function withExits(client: OrmClient, allExits: Exits[]): OrmClient {
  if (allExits.length === 0) return client;
  return {
    ...client,
    beforeCommit(record) {
      const recording = record(client);
      for (const exits of allExits) guardCommit(exits, recording);
      return recording;
    },
  };
}
