// DynamoDB as the moto emulator plays it. Clients get dummy credentials and a loopback endpoint.
import { mkdirSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { CallbackError } from "../../../../dist/index.js";
import { ROOT } from "../../support/prepare.js";
import { freePort } from "../../support/processes.js";
import { condaProgram } from "../../support/programs.js";
import { scratchFolder, server } from "../../support/servers.js";

process.env.AWS_EC2_METADATA_DISABLED = "true";

/** Puts the optional peer where dist can find it, as a user's install would. The root install leaves it out. */
function linkSdk() {
  const scope = join(ROOT, "node_modules", "@aws-sdk");
  mkdirSync(scope, { recursive: true });
  try {
    const installed = "../../test/integration/stores/dynamodb/node_modules/@aws-sdk/client-dynamodb";
    symlinkSync(installed, join(scope, "client-dynamodb"));
  } catch (error) {
    if (error.code !== "EEXIST") throw error;
  }
}
linkSdk();

/** The built entry. It is loaded after the link is made, because vitest resolves its imports at once. */
export const entry = await import("../../../../dist/dynamodb.js");

async function listening(commandOn) {
  const port = await freePort();
  return server({ port, folder: scratchFolder(), command: commandOn(`${port}`) });
}

/** moto behind its gateway. Faults hit the gateway, since moto keeps its tables in memory. */
export async function startDynamo() {
  const program = condaProgram("moto", "moto_server", "moto");
  const moto = await listening((port) => [program, ["-H", "127.0.0.1", "-p", port]]);
  const script = join(import.meta.dirname, "gateway.js");
  const gateway = await listening((port) => [process.execPath, [script, port, `${moto.port}`]]);
  return { ...gateway, stop: () => gateway.stop().then(moto.stop) };
}

/** A client with a method for each request. */
export async function openClient(port) {
  const { DynamoDB } = await import("@aws-sdk/client-dynamodb");
  return new DynamoDB({
    endpoint: `http://127.0.0.1:${port}`,
    region: "us-east-1",
    credentials: { accessKeyId: "dummy", secretAccessKey: "dummy" },
  });
}

async function createUnlessThere(client, input) {
  try {
    await client.createTable(input);
  } catch (error) {
    if (error.name !== "ResourceInUseException") throw error;
  }
}

/** The tests that all stores share expect this code when the finish entry, which is second, is refused. */
function throwAsOtherStoresDo(error) {
  if (error.CancellationReasons?.[1].Code !== "ConditionalCheckFailed") throw error;
  throw new CallbackError("run_already_finished", error.message);
}

/** `send(run, id)` adds an item to `<prefix>effects` and records the run, in one transaction. */
async function dynamo({ port, prefix }, adapt) {
  const admin = await openClient(port);
  const [table, effectsTable] = [`${prefix}claims`, `${prefix}effects`];
  await createUnlessThere(admin, entry.dynamoCallbackTable({ table }));
  const { client, finishItem, transact } = await adapt(admin, effectsTable);
  const stores = entry.createDynamoCallbackStores({ client, table });
  async function send(run, id, beforeCommit) {
    const finish = finishItem(stores, run);
    await beforeCommit?.();
    await transact(id, finish);
  }
  return {
    client: admin,
    table,
    stores,
    send,
    commit: (...args) => send(...args).catch(throwAsOtherStoresDo),
    createEffects: () =>
      createUnlessThere(admin, {
        TableName: effectsTable,
        BillingMode: "PAY_PER_REQUEST",
        AttributeDefinitions: [{ AttributeName: "effect", AttributeType: "S" }],
        KeySchema: [{ AttributeName: "effect", KeyType: "HASH" }],
      }),
    async effects() {
      const { Items } = await admin.scan({ TableName: effectsTable, ConsistentRead: true });
      return Items.map(({ id }) => id.S);
    },
    close: () => admin.destroy(),
  };
}

/** By name: how to open the stores from a spec. */
export const DRIVERS = {
  DynamoDBClient: (spec) =>
    dynamo(spec, (client, TableName) => ({
      client,
      finishItem: (stores, run) => stores.finishItem(run),
      transact(id, finish) {
        const Item = { effect: { S: crypto.randomUUID() }, id: { S: id } };
        return client.transactWriteItems({
          TransactItems: [{ Put: { TableName, Item } }, finish],
        });
      },
    })),
  DynamoDBDocumentClient: (spec) =>
    dynamo(spec, async (plainClient, TableName) => {
      const { DynamoDBDocumentClient, TransactWriteCommand } = await import("@aws-sdk/lib-dynamodb");
      const client = DynamoDBDocumentClient.from(plainClient, { unmarshallOptions: { wrapNumbers: true } });
      return {
        client,
        finishItem: (stores, run) => stores.finishDocumentItem(run),
        transact(id, finish) {
          const effect = { Put: { TableName, Item: { effect: crypto.randomUUID(), id } } };
          return client.send(new TransactWriteCommand({ TransactItems: [effect, finish] }));
        },
      };
    }),
};

/** By name: how to start each server, its drivers, and whether it can record a run in a transaction. */
export const BACKENDS = {
  "DynamoDB (moto)": {
    start: startDynamo,
    drivers: ["DynamoDBClient", "DynamoDBDocumentClient"],
    sql: true,
    // moto answers about a hundred requests a second.
    raceSize: 40,
  },
};
