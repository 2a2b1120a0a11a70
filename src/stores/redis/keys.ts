import { unexpectedReply } from "../shared/replies.js";
import type { Connection } from "./client.js";
import { hasErrorCode } from "./evaluate.js";
import { isTextList } from "./results.js";

/** How many keys one step of a scan, a sweep or a listing takes on, so that no command holds Redis up. */
export const STEP = 500;

/** Walks every primary's keys with SCAN, and gives the ids of the records under `prefix`, a step at a time. */
export async function* scanIds(
  connection: Connection,
  prefix: string,
  maxStepsPerPrimary = Infinity,
): AsyncGenerator<string[], void> {
  // ioredis adds its own prefix to keys, but not to patterns.
  const start = connection.unappliedPrefix ? "" : "*";
  const pattern = `${start}${prefix.replace(/[\\*?[\]]/g, "\\$&")}*`;

  for (const send of (await connection.primaries?.()) ?? [connection.send]) {
    let cursor = "0";
    for (let step = 0; step < maxStepsPerPrimary; step++) {
      const reply = await send("scan", [cursor, "MATCH", pattern, "COUNT", `${STEP}`]);
      const [next, keys] = Array.isArray(reply) ? reply : [];
      if (typeof next !== "string" || !isTextList(keys)) throw unexpectedReply(connection.name, reply);
      yield keys
        .map((key) => key.slice(key.indexOf(prefix) + prefix.length))
        .filter((id) => /^(run|delivery):/.test(id));
      cursor = next;
      if (cursor === "0") break;
    }
  }
}

async function hasRecords(connection: Connection, prefix: string): Promise<boolean> {
  try {
    await connection.send("mget", [`${prefix}run:`], `${prefix}run:`);
  } catch (error) {
    // A user who may not read there has stored nothing there.
    if (hasErrorCode(error, "NOPERM")) return false;
    throw error;
  }
  for await (const ids of scanIds(connection, prefix)) if (ids.length) return true;
  return false;
}

/**
 * Release 0.1 left node-redis's own prefix out. Where it stored records the stores go on without it, so that
 * both releases see the same keys. The first process to look notes its choice for all the others.
 */
async function choosePrefix(connection: Connection, bare: string, full: string): Promise<string> {
  const note = `${full}prefix`;
  let chosen = await connection.send("get", [note], note);
  if (chosen === null) {
    await connection.send("set", [note, (await hasRecords(connection, bare)) ? bare : full, "NX"], note);
    chosen = await connection.send("get", [note], note);
  }
  if (chosen === bare) return bare;
  if (chosen === full) return full;
  throw unexpectedReply(connection.name, chosen);
}

/** Makes the function that gives what comes before an id in its key. */
export function prefixFinder(connection: Connection, keyPrefix: string): () => string | Promise<string> {
  const { unappliedPrefix = "" } = connection;
  const bare = `${keyPrefix}v1:`;
  if (keyPrefix.startsWith(unappliedPrefix)) return () => bare;

  let choice: Promise<string> | undefined;
  return () => {
    choice ??= choosePrefix(connection, bare, unappliedPrefix + bare).catch((error) => {
      choice = undefined;
      throw error;
    });
    return choice;
  };
}
