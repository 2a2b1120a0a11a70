import type { Call } from "../../claims/backend.js";
import { CallbackError } from "../../support/errors.js";
import { isOrmClient } from "../shared/orm-client.js";
import { unexpectedReply } from "../shared/replies.js";
import { notInTransaction, runAlreadyFinished } from "../shared/transaction.js";
import { driverOf, isNeonHttp, type PostgresClient, queryText } from "./client.js";
import { hasSqlState, joinedTransaction } from "./errors.js";
import type { Names } from "./names.js";
import { FIND_MARK, MARK_TRANSACTION } from "./statements.js";
import { locate, type Place, type Tables, tablesMissing } from "./tables.js";

/** What recording a run needs to know of the stores. */
export interface StoresInUse {
  client: PostgresClient;
  names: Names;
  tables: Tables;
}

// The failed cast with which the `commit` statement refuses a finished run.
const ALREADY_FINISHED = ["22P02"];

const sourceOf = (client: PostgresClient) => (isOrmClient(client) ? client.source : client);

/**
 * Records a run in a user's transaction. One statement marks the transaction, and the next writes only where
 * it finds that mark. So nothing is written on a pool, or if a rollback comes between the two.
 */
export async function recordRun(stores: StoresInUse, transaction: PostgresClient, call: Call): Promise<void> {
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

  async function commit({ statements }: Place): Promise<string> {
    const values = [mark, call.id, `${call.retainMs}`, `${call.redeliveryAttempt}`, `${call.strictOnceOnly}`];
    try {
      return await queryText(driver, statements.commit, values);
    } catch (error) {
      throw hasSqlState(error, ALREADY_FINISHED) ? runAlreadyFinished() : error;
    }
  }

  // Both are sent at once, so that they are ahead of the COMMIT even if the caller forgets to await.
  const known = stores.tables.place;
  let [, reply] = await Promise.all([marked, known ? commit(known) : "outside"]);
  // Not final: the commit was not sent if the tables were unknown, and a client may reorder the two.
  if (reply === "outside") {
    const place = known ?? (await locate(driver, stores.names));
    if (!place) throw tablesMissing(stores.names);
    reply = await commit(place);
  }
  if (reply === "outside") throw notInTransaction();
  if (reply !== "recorded") throw unexpectedReply(driver.name, reply);
}
