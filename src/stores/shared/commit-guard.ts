// Lets a user's transaction commit only with its run's record. Otherwise a forgotten `await`, or an error that
// is swallowed, could commit the effects alone: ORMs reorder statements, and no MySQL error dooms a transaction.
import { ignore } from "../../support/time.js";
import { fieldOf, hasMethods } from "../../support/values.js";

/** How a call ends a transaction, if it does. `other` must wait too, but need not fail: MySQL's BEGIN commits. */
type Ending = "commit" | "rollback" | "other" | undefined;

/** The ways in which one transaction can end. */
export interface Exits {
  object: object;
  /** By method of `object`: what a call with these arguments does to the transaction. */
  methods: Record<string, (...values: unknown[]) => Ending>;
  /** Rolls back by one of those methods. Absent if the ORM always does so after a failed commit. */
  rollBack?(error: unknown): unknown;
}

interface Guard extends Exits {
  recording: Promise<void>;
}

/** The guards in force, by the object whose methods have been intercepted. */
const guardsByObject = new WeakMap<object, Set<Guard>>();

/** Waits for the record. If there is none it rolls back, and a commit then fails. */
async function awaitRecord(guard: Guard, ending: Ending): Promise<void> {
  try {
    await guard.recording;
  } catch (error) {
    await Promise.resolve(guard.rollBack?.(error)).catch(ignore);
    if (ending === "commit") throw error;
  }
}

function intercept(object: object, method: string, guards: Set<Guard>): void {
  const original = fieldOf(object, method);
  if (typeof original !== "function") return;
  Reflect.set(object, method, (...values: unknown[]) => {
    const waits: Promise<void>[] = [];
    for (const guard of [...guards]) {
      const ending = guard.methods[method]?.(...values);
      if (ending === "rollback") guards.delete(guard);
      else if (ending) waits.push(awaitRecord(guard, ending));
    }
    const proceed = () => original.apply(object, values);
    return waits.length > 0 ? Promise.all(waits).then(proceed) : proceed();
  });
}

/** Makes a transaction's commit wait for `recording`, and fail if that does. Gives `recording`. */
export function guardCommit(exits: Exits, recording: Promise<void>): Promise<void> {
  const { object, methods } = exits;
  const guards = guardsByObject.get(object) ?? new Set();
  if (!guardsByObject.has(object)) for (const method in methods) intercept(object, method, guards);
  guardsByObject.set(object, guards);

  const guard = { ...exits, recording };
  guards.add(guard);
  recording.then(() => guards.delete(guard), ignore);
  return recording;
}

const LEADING_COMMENTS = /^(?:\s|\/\*.*?\*\/|(?:--|#)[^\n]*)*/s;

/** How a statement ends a transaction. It is SQL, or an object with `sql`. */
export function endingOfStatement(statement: unknown): Ending {
  const text = String(fieldOf(statement, "sql") ?? statement).replace(LEADING_COMMENTS, "");
  if (/^commit\b/i.test(text)) return "commit";
  if (/^rollback\b(?!(\s+work)?\s+to\b)/i.test(text)) return "rollback";
  return /^(begin|start\s+transaction)\b/i.test(text) ? "other" : undefined;
}

interface Queryable {
  query(text: string, values: string[]): unknown;
}

/** The exits of a connection of `mysql2/promise`, or of a TypeORM `QueryRunner`. */
export const exitsOfConnection = (connection: Queryable): Exits => ({
  object: connection,
  methods: {
    query: endingOfStatement,
    execute: endingOfStatement,
    commit: () => "commit",
    rollback: () => "rollback",
    beginTransaction: () => "other",
    release: () => "other",
  },
  rollBack: () => connection.query("ROLLBACK", []),
});

/** Whether this is one connection of mysql2, and not a pool. */
export const isMysql2Connection = (client: unknown): client is Queryable =>
  hasMethods(client, "query", "beginTransaction", "commit");
