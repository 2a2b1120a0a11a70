// The three requests that the stores make: get an item, put one on a condition, and list held runs.
import type { HeldRun } from "../../claims/backend.js";
import type { ClaimRecord } from "../../claims/record.js";
import { fieldOf } from "../../support/values.js";
import type { SwappableRecords } from "../shared/swapping.js";
import { type Send, unexpectedResponse } from "./client.js";
import { attributesOf, idOfItem, itemOf, recordOfItem } from "./item.js";
import { HELD_INDEX, HELD_SHARDS } from "./table.js";

// A page counts ended leases too, so a small one could take many requests to get past them.
const MIN_PAGE_ITEMS = 100;

/** The condition that an item is exactly this record, or is absent. */
function conditionFor(expected: ClaimRecord | undefined) {
  if (!expected) return { ConditionExpression: "attribute_not_exists(id)" };
  const sameOwner = expected.owner === undefined ? "attribute_not_exists(#owner)" : "#owner = :owner";
  return {
    ConditionExpression:
      "automaticFinished = :automatic AND redeliveryFinished = :redelivery AND retainUntil = :retainUntil " +
      `AND leaseUntil = :leaseUntil AND ${sameOwner}`,
    // "owner" is a reserved word.
    ExpressionAttributeNames: { "#owner": "owner" },
    ExpressionAttributeValues: attributesOf({
      ":automatic": expected.automaticFinished,
      ":redelivery": expected.redeliveryFinished,
      ":retainUntil": expected.retainUntil,
      ":leaseUntil": expected.leaseUntil,
      ":owner": expected.owner,
    }),
  };
}

/** A table's items, as records to read and swap. */
export function recordsIn(send: Send, table: string): SwappableRecords {
  return {
    async read(id) {
      const input = { TableName: table, Key: attributesOf({ id }), ConsistentRead: true };
      const { Item } = await send("GetItemCommand", input);
      return Item === undefined ? undefined : recordOfItem(Item, id);
    },

    async swap(swap) {
      try {
        await send("PutItemCommand", {
          TableName: table,
          Item: itemOf(swap),
          ...conditionFor(swap.expected),
          ReturnValuesOnConditionCheckFailure: "ALL_OLD",
        });
        return { swapped: true };
      } catch (error) {
        const name = fieldOf(error, "name");
        // The SDK retries throttling by itself, but not a collision with a transaction.
        if (name === "TransactionConflictException") return { swapped: false };
        if (name !== "ConditionalCheckFailedException") throw error;
        const item = fieldOf(error, "Item");
        return { swapped: false, found: item === undefined ? undefined : recordOfItem(item, swap.id) };
      }
    },
  };
}

/** Lists the `limit` oldest held runs, from the index. */
export async function heldRuns(send: Send, table: string, limit: number): Promise<HeldRun[]> {
  async function oldestIn(shard: number): Promise<HeldRun[]> {
    const runs: HeldRun[] = [];
    let lastKey: unknown;
    // The lease of a worker that died stays in the index until it is taken over or deleted.
    do {
      const { Items, LastEvaluatedKey } = await send("QueryCommand", {
        TableName: table,
        IndexName: HELD_INDEX,
        KeyConditionExpression: "heldShard = :shard",
        FilterExpression: "leaseUntil > :now",
        ExpressionAttributeValues: attributesOf({ ":shard": shard, ":now": Date.now() }),
        ExclusiveStartKey: lastKey,
        Limit: Math.max(limit, MIN_PAGE_ITEMS),
      });
      if (!Array.isArray(Items)) throw unexpectedResponse(Items);
      for (const item of Items) {
        const id = idOfItem(item);
        const { owner, leaseUntil } = recordOfItem(item, id);
        if (owner !== undefined) runs.push({ id, owner, leaseUntil });
      }
      lastKey = LastEvaluatedKey;
    } while (lastKey !== undefined && runs.length < limit);
    return runs;
  }

  const shards = await Promise.all(Array.from({ length: HELD_SHARDS }, (_, shard) => oldestIn(shard)));
  return shards
    .flat()
    .sort((a, b) => (a.owner < b.owner ? -1 : 1))
    .slice(0, limit);
}
