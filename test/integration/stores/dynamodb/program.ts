// Compiled, never run: the types must fit the SDK's own with no cast.
import {
  CreateTableCommand,
  DynamoDB,
  DynamoDBClient,
  TransactWriteItemsCommand,
  UpdateTimeToLiveCommand,
} from "@aws-sdk/client-dynamodb";
import { DynamoDBDocumentClient, TransactWriteCommand } from "@aws-sdk/lib-dynamodb";
import {
  createDynamoCallbackStores,
  dynamoCallbackTable,
  dynamoCallbackTimeToLive,
} from "../../../../dist/dynamodb.js";
import type { CallbackDelivery } from "../../../../dist/index.js";

declare const delivery: CallbackDelivery;
const table = "callbacks";
const client = new DynamoDBClient();
const documents = DynamoDBDocumentClient.from(client);

await client.send(new CreateTableCommand(dynamoCallbackTable({ table })));
await client.send(new UpdateTimeToLiveCommand(dynamoCallbackTimeToLive({ table })));

createDynamoCallbackStores({ client: new DynamoDB(), table });
createDynamoCallbackStores({ client: documents, table });
const stores = createDynamoCallbackStores({ client, table });

await client.send(new TransactWriteItemsCommand({ TransactItems: [stores.finishItem(delivery)] }));
await documents.send(new TransactWriteCommand({ TransactItems: [stores.finishDocumentItem(delivery)] }));
