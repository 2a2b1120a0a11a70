// Compiled, never run: the types must accept each driver's own objects with no cast.
import { MongoClient } from "mongodb";
import { MongoClient as MongoClient6 } from "mongodb6";
import { MongoClient as MongoClient7 } from "mongodb7";
import mongoose from "mongoose";
import type { CallbackDelivery } from "../../../../dist/index.js";
import { createMongoCallbackStores } from "../../../../dist/mongodb.js";

declare const delivery: CallbackDelivery;

for (const client of [new MongoClient(""), new MongoClient7(""), new MongoClient6("")]) {
  const stores = createMongoCallbackStores({ database: client.db() });
  await stores.finishInTransaction(client.startSession(), delivery);
  // @ts-expect-error A client is not a database.
  createMongoCallbackStores({ database: client });
}

const stores = createMongoCallbackStores({ database: mongoose.connection.db });
await mongoose.connection.transaction((session) => stores.finishInTransaction(session, delivery));
