import type { Snapshot } from "../../claims/backend.js";
import { ignore } from "../../support/time.js";
import { unexpectedReply } from "../shared/replies.js";
import type { Connection } from "./client.js";
import { evaluatorOn, hasErrorCode } from "./evaluate.js";
import { prefixFinder, STEP, scanIds } from "./keys.js";
import { idsIn, isTextList, recordIn } from "./results.js";
import { LIST, READ, SWEEP } from "./scripts.js";

/** The records and their index, by id. This is where a cluster differs from a single server. */
export interface Keyspace {
  /** Whether keys are spread over slots, so that a script can take only one. It may turn true at any time. */
  readonly isSpread: boolean;
  /** Runs a script that changes records and their entries in the index. */
  write(script: string, ids: string[], args: string[]): Promise<Record<string, unknown>>;
  read(ids: string[]): Promise<Snapshot>;
  /** Deletes those of these records that are obsolete, and keeps the others from eviction. */
  sweep(ids: string[]): Promise<void>;
  /** The ids that the index has as held, or one step's worth of the entries that it has as due. */
  list(which: "held" | "due"): Promise<string[]>;
  /** Finds ids without the index. */
  scan(maxStepsPerPrimary?: number): AsyncGenerator<string[], void>;
}

const hasHashTag = (key: string) => /^[^{]*\{[^}]+\}/.test(key);

/** Opens the keys under a prefix. */
export function keyspaceOn(connection: Connection, keyPrefix: string): Keyspace {
  const evaluate = evaluatorOn(connection);
  const findPrefix = prefixFinder(connection, keyPrefix);
  let isSpread = connection.primaries !== undefined && !hasHashTag(keyPrefix);

  async function run(script: string, ids: string[], args: string[]) {
    const prefix = await findPrefix();
    try {
      return await evaluate(
        script,
        ids.map((id) => prefix + id),
        args,
      );
    } catch (error) {
      // Some hosts put a cluster behind one address, so that a plain client meets its slots.
      if (hasErrorCode(error, "CROSSSLOT")) isSpread = true;
      throw error;
    }
  }

  async function write(script: string, ids: string[], args: string[]) {
    const withFirstId = [ids[0] as string, ...args];
    if (!isSpread) return run(script, [...ids, "index"], withFirstId);

    const result = await run(script, ids, withFirstId);
    // The index decides no claim, so no call waits for it. A later write or a scan mends a lost change.
    const index = `${await findPrefix()}index`;
    const change = async (command: string, args: unknown) =>
      isTextList(args) && connection.send(command, [index, ...args], index);
    change("zadd", result.toIndex).catch(ignore);
    change("zrem", result.toUnindex).catch(ignore);
    return result;
  }

  /** Calls `use` on groups of ids that one script can take, and gives its results in order. */
  async function inGroups<Result>(ids: string[], use: (group: string[]) => Promise<Result>) {
    const results: Result[] = [];
    for (let start = 0; start < ids.length; start += STEP) {
      const step = ids.slice(start, start + STEP);
      if (!isSpread) {
        try {
          results.push(await use(step));
          continue;
        } catch (error) {
          if (!isSpread) throw error;
        }
      }
      results.push(...(await Promise.all(step.map((id) => use([id])))));
    }
    return results;
  }

  async function readGroup(ids: string[]): Promise<Snapshot> {
    const result = await run(READ, ids, []);
    const { now, texts } = result;
    if (typeof now !== "number" || !isTextList(texts) || texts.length !== ids.length) {
      throw unexpectedReply(connection.name, result);
    }
    const records = texts.map(recordIn);
    if (texts.some((text, at) => text !== "" && !records[at])) throw unexpectedReply(connection.name, texts);
    return { now, records };
  }

  return {
    get isSpread() {
      return isSpread;
    },
    write,
    async read(ids) {
      const groups = await inGroups(ids, readGroup);
      return { now: groups[0]?.now ?? Date.now(), records: groups.flatMap(({ records }) => records) };
    },
    async sweep(ids) {
      await inGroups(ids, (group) => write(SWEEP, group, []));
    },
    async list(which) {
      const result = await run(LIST, ["index"], [which]);
      const ids = idsIn(result.ids);
      if (!ids) throw unexpectedReply(connection.name, result);
      return ids;
    },
    async *scan(maxStepsPerPrimary) {
      yield* scanIds(connection, await findPrefix(), maxStepsPerPrimary);
    },
  };
}
