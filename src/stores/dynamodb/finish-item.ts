// The entry that records a run in a user's TransactWriteItems.
import type { Call } from "../../claims/backend.js";
import { commitId, EXPIRY_GRACE_MS } from "../shared/stored-record.js";
import { type AttributeValue, attributesOf, type PlainValue, timeToLiveOf } from "./item.js";

/** An entry of `TransactItems`. */
export interface DynamoFinishItem<Value = AttributeValue> {
  Update: {
    TableName: string;
    Key: Record<string, Value>;
    UpdateExpression: string;
    ConditionExpression: string;
    ExpressionAttributeValues: Record<string, Value>;
  };
}

/** The opposite of `isFinished`, as a condition. */
function notFinished({ strictOnceOnly, redeliveryAttempt }: Call): string {
  if (strictOnceOnly) return "(automaticFinished = :false AND redeliveryFinished = :zero)";
  return redeliveryAttempt > 0 ? "redeliveryFinished < :attempt" : "automaticFinished = :false";
}

/** Sets this run's fact, and keeps the other. */
function addFact({ redeliveryAttempt }: Call): string {
  return redeliveryAttempt > 0
    ? "redeliveryFinished = :attempt, automaticFinished = if_not_exists(automaticFinished, :false)"
    : "automaticFinished = :true, redeliveryFinished = if_not_exists(redeliveryFinished, :zero)";
}

/** The entry with plain values, as the document client takes it. */
export function plainFinishItem(table: string, call: Call): DynamoFinishItem<PlainValue> {
  const now = Date.now();
  const retainUntil = now + call.retainMs;
  const update = `SET ${addFact(call)}, retainUntil = :retainUntil, leaseUntil = :zero, expiresAt = :expiresAt`;
  // DynamoDB deletes an item up to days after it has expired.
  const condition = `attribute_not_exists(id) OR retainUntil <= :now OR ${notFinished(call)}`;
  const values = {
    ":now": now,
    ":retainUntil": retainUntil,
    ":expiresAt": timeToLiveOf(retainUntil + EXPIRY_GRACE_MS),
    ":false": false,
    ":zero": 0,
    // DynamoDB refuses a value that no expression uses.
    ...(call.redeliveryAttempt > 0 ? { ":attempt": call.redeliveryAttempt } : { ":true": true }),
  };
  return {
    Update: {
      TableName: table,
      Key: { id: commitId(call.id) },
      UpdateExpression: update,
      ConditionExpression: condition,
      ExpressionAttributeValues: values,
    },
  };
}

/** The entry as DynamoDB's own API takes it. */
export function finishItem(table: string, call: Call): DynamoFinishItem {
  const { Update } = plainFinishItem(table, call);
  const { Key, ExpressionAttributeValues } = Update;
  return {
    Update: {
      ...Update,
      Key: attributesOf(Key),
      ExpressionAttributeValues: attributesOf(ExpressionAttributeValues),
    },
  };
}
