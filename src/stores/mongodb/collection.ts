// Sends commands and checks their replies. Only `Db.command` is used: it inherits none of the client's
// read, write or BSON settings, and is the same in every version of the driver.
import type { Call } from "../../claims/backend.js";
import type { ClaimRecord } from "../../claims/record.js";
import { CallbackError } from "../../support/errors.js";
import { checkOption } from "../../support/options.js";
import { describeType, fieldOf, hasMethods, isObject, messageOf } from "../../support/values.js";
import { isDriversOwn } from "../shared/driver.js";
import { unexpectedReply } from "../shared/replies.js";
import { isWhole, recordFrom } from "../shared/stored-record.js";
import { INDEXES, statementFor } from "./commands.js";

/** A `Db` of the official driver, or Mongoose's `connection.db`. */
export interface MongoDatabase {
  readonly databaseName: string;
  command(command: object, options?: object): Promise<unknown>;
}

/** How to send one command. */
export interface Sending {
  /** Added to the command. */
  fields: object;
  /** A user's session, if the command is part of their transaction. */
  session?: object;
}

/** What an update did. */
export interface Updated {
  /** How many statements found or made their record. */
  matched: number;
  /** The ids of the records that it made. */
  created: Set<string>;
}

/** What a query found. */
export interface Found {
  /** The server's clock. */
  now: number;
  /** By id, in the query's order. */
  records: Map<string, ClaimRecord>;
  /** The point in the replica set's history that it read. A standalone server has none. */
  operationTime: unknown;
}

/** The stores' collection. */
export interface Collection {
  /** Whether different callers' calls may share a command. A wrapper might pick a database for each caller. */
  readonly canBatch: boolean;
  update(calls: Call[], sending: Sending): Promise<Updated>;
  query(pipeline: object[], sending: Sending): Promise<Found>;
  /** Which of these ids have a record. It costs the server less than a query. */
  existing(ids: string[], sending: Sending): Promise<Set<string>>;
  createIndexes(): Promise<void>;
}

const UNAUTHORIZED = 13;

/** The server's code for an error, whether the driver threw it or a reply listed it. */
export const serverCodeOf = (error: unknown): unknown => fieldOf(fieldOf(error, "cause") ?? error, "code");

/** Whether an update was applied on the primary, and failed only in waiting for a majority. */
export const wasWritten = (error: unknown): boolean => fieldOf(error, "name") === "MongoWriteConcernError";

const unexpected = (reply: unknown) => unexpectedReply("The MongoDB driver", reply);

function cureFor(given: unknown): string {
  if (given === undefined) return "not undefined. Mongoose sets connection.db only once it has connected";
  if (hasMethods(given, "db")) return "not a MongoClient: pass client.db()";
  if (hasMethods(given, "model")) return "not Mongoose or its connection: pass connection.db";
  return `not ${describeType(given)}`;
}

function checkDatabase(database: unknown): asserts database is MongoDatabase {
  const isDb = hasMethods(database, "command") && typeof fieldOf(database, "databaseName") === "string";
  checkOption(isDb, "database", `a Db of the MongoDB driver, ${cureFor(database)}`);
}

/** The driver does not throw for a raw command whose statements failed. The failure is kept as the cause. */
function throwIfFailed({ writeErrors, writeConcernError }: Record<string, unknown>): void {
  if (writeErrors === undefined && writeConcernError === undefined) return;
  const failure = fieldOf(writeErrors, 0) ?? writeConcernError;
  const code = fieldOf(failure, "code");
  const cause = Object.assign(new Error(messageOf(fieldOf(failure, "errmsg"))), { code });
  throw new CallbackError("store_unavailable", "MongoDB refused a write.", { cause });
}

function idOf(document: unknown): string {
  const id = fieldOf(document, "_id");
  if (typeof id === "string") return id;
  throw unexpected(document);
}

function documentsOf(reply: Record<string, unknown>): unknown[] {
  const documents = fieldOf(reply.cursor, "firstBatch");
  if (Array.isArray(documents)) return documents;
  throw unexpected(reply);
}

function readUpdated(reply: Record<string, unknown>): Updated {
  const { n: matched, upserted = [] } = reply;
  if (!isWhole(matched) || !Array.isArray(upserted)) throw unexpected(reply);
  return { matched, created: new Set(upserted.map(idOf)) };
}

function readFound(reply: Record<string, unknown>): Found {
  // A sharded cluster runs no pipeline on a database that does not exist yet.
  const [gathered = { now: Date.now(), found: [] }] = documentsOf(reply);
  const now = fieldOf(gathered, "now");
  const documents = fieldOf(gathered, "found");
  if (!isWhole(now) || !Array.isArray(documents)) throw unexpected(reply);

  const records = new Map<string, ClaimRecord>();
  for (const document of documents) {
    const record = recordFrom(document);
    if (!record) throw unexpected(document);
    records.set(idOf(document), record);
  }
  return { now, records, operationTime: reply.operationTime };
}

/** Checks the database and the collection's name. */
export function collectionIn(database: MongoDatabase | undefined, name: string): Collection {
  checkDatabase(database);
  const validName = typeof name === "string" && /^(?!system\.)\w[\w.-]{0,119}$/.test(name);
  checkOption(validName, "collection", "up to 120 letters, digits, underscores, dots and hyphens");

  const send = async (command: object, { fields, session }: Sending) => {
    const reply = await database.command({ ...command, ...fields }, { session, readPreference: "primary" });
    if (!isObject(reply) || reply.ok !== 1) throw unexpected(reply);
    throwIfFailed(reply);
    return reply;
  };

  return {
    canBatch: isDriversOwn(database, "command", "collection"),
    async update(calls, sending) {
      const reply = await send({ update: name, updates: calls.map(statementFor), ordered: false }, sending);
      const updated = readUpdated(reply);
      const upserts = calls.filter(({ operation }) => operation === "claim" || operation === "finish");
      if (updated.matched < upserts.length || updated.matched > calls.length) throw unexpected(reply);
      return updated;
    },
    async query(pipeline, sending) {
      return readFound(await send({ aggregate: name, pipeline, cursor: {} }, sending));
    },
    async existing(ids, sending) {
      if (ids.length === 0) return new Set();
      const command = { find: name, filter: { _id: { $in: ids } }, batchSize: ids.length, singleBatch: true };
      return new Set(documentsOf(await send(command, sending)).map(idOf));
    },
    async createIndexes() {
      try {
        await send({ createIndexes: name, indexes: INDEXES }, { fields: {} });
      } catch (cause) {
        if (serverCodeOf(cause) !== UNAUTHORIZED) throw cause;
        const cure = "Grant it createIndex, or create them in a migration and pass createIndexes: false.";
        throw new CallbackError("store_unavailable", `The user may not create the indexes. ${cure}`, {
          cause,
        });
      }
    },
  };
}
