import { checkBoolean } from "../../support/options.js";
import { finisherOn } from "../shared/finisher.js";
import { type ListableCallbackStores, storesOn } from "../shared/stores.js";
import type { CallbackRunReference } from "../shared/transaction.js";
import { mongoBackend } from "./backend.js";
import { collectionIn, type MongoDatabase } from "./collection.js";
import { type MongoSession, recordInTransaction } from "./transaction.js";

export type { MongoDatabase } from "./collection.js";
export type { MongoSession } from "./transaction.js";

/** Options of `createMongoCallbackStores`. */
export interface MongoCallbackStoresOptions {
  /** `undefined` is refused. The type has it because Mongoose's `connection.db` does. */
  database: MongoDatabase | undefined;
  /** A collection that holds only the stores' documents. Default `greatwait_claims_v1`. */
  collection?: string | undefined;
  /** Whether the collection's two indexes are created on first use. Default `true`. */
  createIndexes?: boolean | undefined;
}

/** The stores, and the way to record a run together with its effects. */
export interface MongoCallbackStores extends ListableCallbackStores {
  /**
   * Records the run in the session's open transaction, which can then commit only with that record. Rejects
   * with `run_already_finished` if the run is recorded already.
   */
  finishInTransaction(session: MongoSession, run: CallbackRunReference): Promise<void>;
}

/**
 * Stores in MongoDB, for any number of machines. Leases run on the server's clock.
 *
 * @example
 * const stores = createMongoCallbackStores({ database: new MongoClient(url).db("billing") });
 */
export function createMongoCallbackStores(options: MongoCallbackStoresOptions): MongoCallbackStores {
  const { database, collection: name = "greatwait_claims_v1", createIndexes = true } = options ?? {};
  const collection = collectionIn(database, name);
  checkBoolean(createIndexes, "createIndexes");
  const backend = mongoBackend(collection, createIndexes);

  const finishInTransaction = finisherOn(backend, (session: MongoSession, call) =>
    recordInTransaction(collection, session, call),
  );
  return { ...storesOn(backend), finishInTransaction };
}
