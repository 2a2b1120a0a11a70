import { createMongoCallbackStores } from "../../../../dist/mongodb.js";
import { freePort } from "../../support/processes.js";
import { condaProgram } from "../../support/programs.js";
import { scratchFolder, server } from "../../support/servers.js";

const urlOf = (port) => `mongodb://127.0.0.1:${port}/test?directConnection=true`;

/** A client of one of the installed drivers. It connects when first used. */
export async function openClient(port, options, driver = "mongodb") {
  const { MongoClient } = await import(driver);
  return new MongoClient(urlOf(port), options);
}

/** Whether the server takes writes. A new replica set is initiated first. */
async function isPrimary(port) {
  const client = await openClient(port);
  try {
    const admin = client.db("admin");
    const { isWritablePrimary, isreplicaset } = await admin.command({ hello: 1 });
    const members = [{ _id: 0, host: `127.0.0.1:${port}` }];
    if (isreplicaset) await admin.command({ replSetInitiate: { _id: "tests", members } });
    return isWritablePrimary;
  } finally {
    await client.close();
  }
}

/** MongoDB, as a replica set of one unless `standalone`. It has fail points, and expires documents each second. */
export async function startMongo({ standalone = false } = {}) {
  const [folder, port] = [scratchFolder(), await freePort()];
  const parameters = [
    "enableTestCommands=1",
    "ttlMonitorSleepSecs=1",
    "diagnosticDataCollectionEnabled=false",
  ];
  const args = [
    ...["--dbpath", folder, "--port", `${port}`, "--bind_ip", "127.0.0.1", "--nounixsocket", "--quiet"],
    ...["--wiredTigerCacheSizeGB", "1"],
    ...parameters.flatMap((parameter) => ["--setParameter", parameter]),
    ...(standalone ? [] : ["--replSet", "tests"]),
  ];
  const command = [condaProgram("mongodb", "mongod", "mongodb"), args];
  return server({ port, folder, command, ready: () => isPrimary(port) });
}

/** `commit(run, id)` adds a document to `<prefix>effects` and records the run, in one transaction. */
function mongo(client, database, { prefix, options }) {
  const stores = createMongoCallbackStores({ database, collection: `${prefix}claims`, ...options });
  const effects = database.collection(`${prefix}effects`);
  const commit = (run, id, beforeCommit) =>
    client.withSession((session) =>
      session.withTransaction(async () => {
        await effects.insertOne({ id }, { session });
        await stores.finishInTransaction(session, run);
        await beforeCommit?.();
      }),
    );
  return {
    client,
    database,
    stores,
    commit,
    createEffects: () => database.createCollection(effects.collectionName),
    async effects() {
      const documents = await effects.find({}, { raw: false }).toArray();
      return documents.map(({ id }) => id);
    },
    close: () => client.close(),
  };
}

const official = (driver) => async (spec) => {
  const client = await openClient(spec.port, spec.clientOptions, driver);
  return mongo(client, client.db(), spec);
};

/** By name: how to open the stores from a spec. */
export const DRIVERS = {
  mongodb: official("mongodb"),
  "mongodb 7": official("mongodb7"),
  "mongodb 6": official("mongodb6"),
  async Mongoose(spec) {
    const { default: mongoose } = await import("mongoose");
    const connection = await mongoose.createConnection(urlOf(spec.port), spec.clientOptions).asPromise();
    return { ...mongo(connection.getClient(), connection.db, spec), connection };
  },
};

/** By name: how to start each server, its drivers, and whether it has `finishInTransaction`. */
export const BACKENDS = {
  // The older drivers pass the conformance suite and the transaction tests in this folder.
  MongoDB: { start: startMongo, drivers: ["mongodb", "Mongoose"], sql: true, raceSize: 200 },
};
