import { checkOption } from "../../support/options.js";

/** Names the stores' table. */
export interface DynamoTableOptions {
  /** The name or ARN of a table that holds only the stores' items. */
  table: string;
}

/** The index that lists held runs. Only their items have its keys, so finished runs cost it nothing. */
export const HELD_INDEX = "held_v1";

/** How many partitions that index has. Each takes about 1,000 writes a second, and a callback makes two. */
export const HELD_SHARDS = 16;

/** The checked name. */
export function tableOf(options: DynamoTableOptions): string {
  const table = options?.table;
  const valid = typeof table === "string" && /^(arn:\S+:table\/)?[\w.-]{3,255}$/.test(table);
  checkOption(valid, "table", "the name or ARN of a DynamoDB table");
  return table;
}

interface KeyElement {
  AttributeName: string;
  KeyType: "HASH" | "RANGE";
}

/** The input of `CreateTable`. */
export interface DynamoCreateTableInput {
  TableName: string;
  BillingMode: "PAY_PER_REQUEST";
  AttributeDefinitions: { AttributeName: string; AttributeType: "S" | "N" }[];
  KeySchema: KeyElement[];
  GlobalSecondaryIndexes: {
    IndexName: string;
    KeySchema: KeyElement[];
    Projection: { ProjectionType: "ALL" };
  }[];
}

/**
 * Describes the stores' table. Once it is active, turn on expiry with `dynamoCallbackTimeToLive`.
 *
 * @example
 * await client.send(new CreateTableCommand(dynamoCallbackTable({ table: "callbacks" })));
 */
export function dynamoCallbackTable(options: DynamoTableOptions): DynamoCreateTableInput {
  return {
    TableName: tableOf(options),
    BillingMode: "PAY_PER_REQUEST",
    AttributeDefinitions: [
      { AttributeName: "id", AttributeType: "S" },
      { AttributeName: "heldShard", AttributeType: "N" },
      { AttributeName: "heldOrder", AttributeType: "S" },
    ],
    KeySchema: [{ AttributeName: "id", KeyType: "HASH" }],
    GlobalSecondaryIndexes: [
      {
        IndexName: HELD_INDEX,
        KeySchema: [
          { AttributeName: "heldShard", KeyType: "HASH" },
          { AttributeName: "heldOrder", KeyType: "RANGE" },
        ],
        Projection: { ProjectionType: "ALL" },
      },
    ],
  };
}

/** The input of `UpdateTimeToLive`. */
export interface DynamoTimeToLiveInput {
  TableName: string;
  TimeToLiveSpecification: { AttributeName: string; Enabled: boolean };
}

/**
 * Describes the setting that has DynamoDB delete expired items, which `CreateTable` does not take.
 *
 * @example
 * await client.send(new UpdateTimeToLiveCommand(dynamoCallbackTimeToLive({ table: "callbacks" })));
 */
export const dynamoCallbackTimeToLive = (options: DynamoTableOptions): DynamoTimeToLiveInput => ({
  TableName: tableOf(options),
  TimeToLiveSpecification: { AttributeName: "expiresAt", Enabled: true },
});
