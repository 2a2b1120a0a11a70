import type { Call } from "../../claims/backend.js";
import { CallbackError } from "../../support/errors.js";
import { isOrmClient } from "../shared/orm-client.js";
import { unexpectedReply } from "../shared/replies.js";
import { notInTransaction, runAlreadyFinished } from "../shared/transaction.js";
import {
  type Driver,
  driverOf,
  isNeonHttp,
  type PostgresClient,
  queryText,
  withValuesInPlace,
} from "./client.js";
import { hasSqlState, joinedTransaction } from "./errors.js";
import type { Names } from "./names.js";
import { FIND_MARK, locateStatement, MARK_TRANSACTION, statementsFor } from "./statements.js";
import { type Tables, tablesMissing } from "./tables.js";

/** What recording a run needs to know of the stores. */
export interface StoresInUse {
  client: PostgresClient;
  names: Names;
  tables: Tables;
}

// The failed cast with which the `commit` statement refuses a finished run.
const ALREADY_FINISHED = ["22P02"];
const UNDEFINED_TABLE = ["42P01"];

const sourceOf = (client: PostgresClient) => (isOrmClient(client) ? client.source : client);

/**
 * The `commit` statement for stores that have yet to find their tables. It finds them itself, since a COMMIT
 * could overtake a second round trip. A block gives no rows, so its reply is a mark that it adds.
 */
async function commitWherever(driver: Driver, names: Names, values: string[]): Promise<string> {
  const receipt = crypto.randomUUID();
  const block = `DO $commit$ DECLARE outcome text; BEGIN
    IF (${locateStatement(names)}) LIKE 'schema %' THEN ${statementsFor(names, `"${names.schema}".`).commit} INTO outcome;
    ELSE ${statementsFor(names, "").commit} INTO outcome;
    END IF;
    IF outcome = 'recorded' THEN ${withValuesInPlace(MARK_TRANSACTION, [receipt])} INTO outcome; END IF;
  END $commit$`;
  try {
    await driver.query(withValuesInPlace(block, values), []);
  } catch (error) {
    throw hasSqlState(error, UNDEFINED_TABLE) ? tablesMissing(names) : error;
  }
  return (await queryText(driver, FIND_MARK, [receipt])) === "inside" ? "recorded" : "outside";
}

/**
 * Writes a run's record in a user's transaction. One statement marks the transaction, and the next writes only where
 * it finds that mark. So nothing is written on a pool, or if a rollback comes between the two.
 */
async function writeCommit(stores: StoresInUse, transaction: PostgresClient, call: Call): Promise<void> {
  if (isNeonHttp(transaction)) {
    throw new CallbackError(
      "invalid_transaction",
      "Neon's neon() cannot hold a transaction open. Use a client of Neon's Pool, after BEGIN.",
    );
  }
  const driver = driverOf(transaction, "transaction");
  const mark = crypto.randomUUID();
  const marked = queryText(driver, MARK_TRANSACTION, [mark]);

  if (sourceOf(transaction) === sourceOf(stores.client)) {
    await marked;
    throw (await queryText(driver, FIND_MARK, [mark])) === "inside"
      ? joinedTransaction()
      : notInTransaction();
  }

  async function commit(): Promise<string> {
    const values = [mark, call.id, `${call.retainMs}`, `${call.redeliveryAttempt}`, `${call.strictOnceOnly}`];
    const { place } = stores.tables;
    try {
      if (!place) return await commitWherever(driver, stores.names, values);
      return await queryText(driver, place.statements.commit, values);
    } catch (error) {
      throw hasSqlState(error, ALREADY_FINISHED) ? runAlreadyFinished() : error;
    }
  }

  // Both are sent at once, so that they are ahead of the COMMIT even if the caller forgets to await.
  let [, reply] = await Promise.all([marked, commit()]);
  // Not final, since a client may reorder the two.
  if (reply === "outside") reply = await commit();
  if (reply === "outside") throw notInTransaction();
  if (reply !== "recorded") throw unexpectedReply(driver.name, reply);
}

/** Records the run of `call` in a transaction, which can then commit only with that record. */
export function recordRun(stores: StoresInUse, transaction: PostgresClient, call: Call): Promise<void> {
  const write = (client: PostgresClient) => writeCommit(stores, client, call);
  return isOrmClient(transaction) && transaction.beforeCommit
    ? transaction.beforeCommit(write)
    : write(transaction);
}
