import { checkOption } from "../../support/options.js";
import { describeType, fieldOf, hasMethods, isObject } from "../../support/values.js";
import { isDriversOwn } from "../shared/driver.js";
import { followingDriver, isOrmClient, type OrmClient, refuseUnadaptedOrm } from "../shared/orm-client.js";
import { unexpectedReply } from "../shared/replies.js";
import { sharedConnection } from "../shared/transaction.js";
import { pause } from "./contention.js";
import { isContention, isMissingTable, isTransactionInProgress } from "./errors.js";
import { corePoolOf, sendBeside } from "./own-pool.js";

/** A pool or connection of `mysql2/promise`, or anything else with such a `query`. */
export interface Mysql2Client {
  query(text: string, values: string[]): PromiseLike<unknown>;
}

/** The part of a MySQL client that is used here. */
export type MysqlClient = Mysql2Client | OrmClient;

/** SQL, and the values of its placeholders. */
export interface Statement {
  text: string;
  values: string[];
}

/** A client, as the stores use it. */
export interface Session {
  /** For error messages. */
  name: string;
  /** Runs one statement and gives its rows. */
  run(statement: Statement): Promise<unknown[]>;
  /** Runs two statements in one round trip, and gives the second's rows. Only on the stores' own connections. */
  runBoth?(first: Statement, second: Statement): Promise<unknown[]>;
}

/** The rows in mysql2's result for a statement. Anything but a SELECT gives a header in their place. */
function rowsOf({ text }: Statement, result: unknown): unknown[] {
  const isSelect = text.startsWith("SELECT");
  if (isSelect && Array.isArray(result)) return result;
  if (!isSelect && typeof fieldOf(result, "affectedRows") === "number") return [];
  throw unexpectedReply("mysql2", result);
}

/** Runs statements on the user's own client: a transaction, an ORM or a wrapper. */
export function sessionOn(client: MysqlClient, option: string): Session {
  if (isOrmClient(client)) {
    return { name: client.orm, run: ({ text, values }) => client.runSql("mysql", text, values) };
  }
  refuseUnadaptedOrm(client, option, "a MySQL client");
  // mysql2's callback interface has `promise`.
  const givesPromises = hasMethods(client, "query") && !hasMethods(client, "promise");
  checkOption(givesPromises, option, `from mysql2/promise, not ${describeType(client)}`);
  return {
    name: "mysql2",
    async run(statement) {
      const reply = await client.query(statement.text, statement.values);
      if (!Array.isArray(reply) || reply.length !== 2) throw unexpectedReply("mysql2", reply);
      return rowsOf(statement, reply[0]);
    },
  };
}

/** The error for stores whose statements would not commit by themselves. */
export const joinedTransaction = () =>
  sharedConnection("Give the stores a mysql2 pool, or an ORM's root object with autocommit on.");

/** Asks with a statement that is refused inside a transaction, and does no harm either way. */
export async function isInTransaction(session: Session): Promise<boolean> {
  // In a turn of its own: when a statement fails, Prisma silently drops those sent after it in the same turn.
  await pause(0);
  try {
    await session.run({ text: "SET TRANSACTION READ WRITE", values: [] });
    return false;
  } catch (error) {
    if (isTransactionInProgress(error)) return true;
    throw error;
  }
}

/** The stores' session on a client, as that is now. */
function openStoreSession(client: MysqlClient): Session {
  const driver = isOrmClient(client) && isObject(client.driver) ? client.driver : client;
  checkOption(
    !hasMethods(driver, "beginTransaction"),
    "client",
    `a pool, not one connection (${describeType(driver)}): use mysql2's createPool`,
  );

  const pool = corePoolOf(driver);
  // A proxy or a replaced method may pick its database from its caller's context.
  if (pool && isDriversOwn(driver, "query", "getConnection")) {
    const send = sendBeside(pool, (error) => isContention(error) || isMissingTable(error));
    return {
      name: "mysql2",
      run: async (statement) => rowsOf(statement, await send(statement.text, statement.values)),
      async runBoth(first, second) {
        const results = await send(`${first.text};\n${second.text}`, [...first.values, ...second.values]);
        if (!Array.isArray(results) || results.length !== 2) throw unexpectedReply("mysql2", results);
        return rowsOf(second, results[1]);
      },
    };
  }

  const session = sessionOn(client, "client");
  let checked = false;
  return {
    name: session.name,
    async run(statement) {
      if (!checked && (await isInTransaction(session))) throw joinedTransaction();
      checked = true;
      return session.run(statement);
    },
  };
}

/** Adapts the stores' client, or refuses it by name. */
export function storeSessionOn(client: MysqlClient): Session {
  const current = followingDriver(client, () => openStoreSession(client));
  const { name, runBoth } = current();
  const session: Session = { name, run: (statement) => current().run(statement) };
  if (runBoth) session.runBoth = (first, second) => (current().runBoth ?? runBoth)(first, second);
  return session;
}
