import { type ListableCallbackStores, storesOn } from "../shared/stores.js";
import { type CallbackRunReference, commitCall } from "../shared/transaction.js";
import { dynamoBackend } from "./backend.js";
import { type DynamoClient, senderFor } from "./client.js";
import { type DynamoFinishItem, finishItem, plainFinishItem } from "./finish-item.js";
import type { PlainValue } from "./item.js";
import { type DynamoTableOptions, tableOf } from "./table.js";

export type { DynamoClient } from "./client.js";
export type { DynamoFinishItem } from "./finish-item.js";
export { type DynamoTableOptions, dynamoCallbackTable, dynamoCallbackTimeToLive } from "./table.js";

/** Options of `createDynamoCallbackStores`. */
export interface DynamoCallbackStoresOptions extends DynamoTableOptions {
  client: DynamoClient;
}

/** The stores, and the way to record a run together with its effects. */
export interface DynamoCallbackStores extends ListableCallbackStores {
  /**
   * An entry for `TransactWriteItemsCommand` that records the run, and cancels the transaction if an earlier
   * one did. Once this is called, the run succeeds only if the entry is committed.
   */
  finishItem(run: CallbackRunReference): DynamoFinishItem;
  /** The same entry for the document client's `TransactWriteCommand`, which takes plain values. */
  finishDocumentItem(run: CallbackRunReference): DynamoFinishItem<PlainValue>;
}

/**
 * Stores in a DynamoDB table, as `dynamoCallbackTable` describes it. Leases run on the clocks of the
 * machines that use them.
 *
 * @example
 * const stores = createDynamoCallbackStores({ client: new DynamoDBClient(), table: "callbacks" });
 */
export function createDynamoCallbackStores(options: DynamoCallbackStoresOptions): DynamoCallbackStores {
  const send = senderFor(options?.client);
  const table = tableOf(options);
  const backend = dynamoBackend(send, table);
  return {
    ...storesOn(backend),
    finishItem: (run) => finishItem(table, commitCall(run, backend)),
    finishDocumentItem: (run) => plainFinishItem(table, commitCall(run, backend)),
  };
}
