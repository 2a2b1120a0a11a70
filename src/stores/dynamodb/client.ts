/// <reference path="./aws-sdk.d.ts" />
import { checkOption } from "../../support/options.js";
import { describeType, fieldOf, hasMethods, isObject } from "../../support/values.js";
import { unexpectedReply } from "../shared/replies.js";

/** A `DynamoDBClient` or `DynamoDBDocumentClient` of the AWS SDK, version 3. */
export interface DynamoClient {
  send(command: never): Promise<unknown>;
}

/** Sends one request, and gives its successful response. */
export type Send = (
  command: "GetItemCommand" | "PutItemCommand" | "QueryCommand",
  input: object,
) => Promise<Record<string, unknown>>;

/** The error for a response that DynamoDB would not give. */
export const unexpectedResponse = (response: unknown): Error =>
  unexpectedReply("The DynamoDB client", response);

/** Throws unless this is a response that reports success. */
export function checkedResponse(response: unknown): Record<string, unknown> {
  if (isObject(response) && fieldOf(response.$metadata, "httpStatusCode") === 200) return response;
  throw unexpectedResponse(response);
}

/** Checks the client. A document client passes these commands through as they are, so both kinds work. */
export function senderFor(client: DynamoClient): Send {
  const isVersion2 = hasMethods(client, "makeRequest") || hasMethods(client, "createSet");
  const given = isVersion2 ? "a client of version 2" : describeType(client);
  checkOption(
    hasMethods(client, "send"),
    "client",
    `a DynamoDBClient of the AWS SDK version 3, not ${given}`,
  );
  let sdk: typeof import("@aws-sdk/client-dynamodb") | undefined;

  return async (command, input) => {
    // Loaded on first use, so that a script that only describes the table needs no SDK.
    sdk ??= await import("@aws-sdk/client-dynamodb");
    return checkedResponse(await client.send(new sdk[command](input) as never));
  };
}
