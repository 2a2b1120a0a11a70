// What a callback asks of DynamoDB. The emulator's speed says nothing, so this counts the requests that a real
// client sends, and prices them by AWS's rules for items under 1 KB.
import { DynamoDBPersistenceLayer } from "@aws-lambda-powertools/idempotency/dynamodb";
import { DynamoDB } from "@aws-sdk/client-dynamodb";
import { startDynamo } from "../../test/integration/stores/dynamodb/backend.js";
import { using, withStores } from "../support/backends.js";
import { deliveries } from "../support/deliveries.js";
import { rounded, table } from "../support/measure.js";
import { powertools } from "../support/once.js";
import { createReceiver, through } from "../support/ours.js";
import { bareVerify } from "../support/peers.js";

const CALLBACKS = 10;
const NO_COST = { requests: 0, roundTrips: 0, tableWrites: 0, indexWrites: 0, reads: 0 };

/** Adds a meter to a client. Gives the function that reads the meter and resets it. */
function meter(client) {
  let cost = { ...NO_COST };
  let open = 0;
  const indexed = new Set();

  /** An index is written when an item that has its key, or had it, is replaced. */
  function countIndexWrite({ id, heldShard }) {
    if (indexed.delete(id.S) || heldShard) cost.indexWrites++;
    if (heldShard) indexed.add(id.S);
  }
  const count = (next, context) => async (request) => {
    const { Item, ExpressionAttributeValues, ConsistentRead } = request.input;
    if (JSON.stringify(Item ?? ExpressionAttributeValues ?? {}).length > 1024) throw new Error("Over 1 KB.");
    cost.requests++;
    // Requests that overlap share a round trip.
    if (open++ === 0) cost.roundTrips++;
    // A write whose condition fails is charged too.
    if (/^(Put|Update|Delete)Item/.test(context.commandName)) cost.tableWrites++;
    else if (context.commandName === "GetItemCommand") cost.reads += ConsistentRead ? 1 : 0.5;
    else throw new Error(`${context.commandName} has no price here.`);

    const response = await next(request).finally(() => open--);
    if (Item) countIndexWrite(Item);
    return response;
  };
  client.middlewareStack.add(count, { step: "initialize" });
  return () => {
    const read = cost;
    cost = { ...NO_COST };
    return read;
  };
}

/** Powertools needs a client of the same copy of the SDK as its own. */
async function openTheirs(port) {
  const client = new DynamoDB({
    endpoint: `http://127.0.0.1:${port}`,
    region: "us-east-1",
    credentials: { accessKeyId: "dummy", secretAccessKey: "dummy" },
  });
  await client.createTable({
    TableName: "powertools",
    BillingMode: "PAY_PER_REQUEST",
    AttributeDefinitions: [{ AttributeName: "id", AttributeType: "S" }],
    KeySchema: [{ AttributeName: "id", KeyType: "HASH" }],
  });
  const once = powertools(new DynamoDBPersistenceLayer({ tableName: "powertools", awsSdkV3Client: client }));
  return { client, run: (delivery) => once(bareVerify(delivery)), close: () => client.destroy() };
}

const row = table(
  "Each",
  "Side",
  "Requests",
  "Round trips",
  "Write units",
  "Index write units",
  "Read units",
);

async function report(side, client, { fresh, duplicate }) {
  const readMeter = meter(client);
  const retries = deliveries("greatwait", 400, { retriesOf: "occ_finished0001" });
  await fresh(retries());
  readMeter();
  for (const { kind, run, next } of [
    { kind: "New callback", run: fresh, next: deliveries("greatwait", 400) },
    { kind: "Duplicate", run: duplicate, next: retries },
  ]) {
    for (let sent = 0; sent < CALLBACKS; sent++) await run(next());
    row(kind, side, ...Object.values(readMeter()).map((total) => rounded(total / CALLBACKS)));
  }
}

await using(startDynamo(), async (server) => {
  await withStores(server, "DynamoDBClient", ({ client, stores }) => {
    const receive = createReceiver(stores);
    return report("ours", client, { fresh: through(receive), duplicate: through(receive, "duplicate_run") });
  });
  await using(openTheirs(server.port), ({ client, run }) =>
    report("Powertools", client, { fresh: run, duplicate: run }),
  );
});
