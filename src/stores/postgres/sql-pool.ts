// Keeps the stores' statements from waiting behind handlers in a pool of postgres.js or Bun. Neither can be
// copied, as a pg pool can, so the stores take a connection for themselves. They send it one statement at a
// time, since pipelined ones can hang behind PgBouncer.
import type { Apply, Call } from "../../claims/backend.js";
import { DOUBT_OWNER } from "../../claims/ids.js";
import { checkOption } from "../../support/options.js";
import { ignore, startTimer, type Timer } from "../../support/time.js";
import { fieldOf, hasMethods } from "../../support/values.js";
import { BACKGROUND } from "../../support/waiting.js";
import { driverOf, type PostgresJsClient, type Query } from "./client.js";
import { oneAtATime } from "./one-at-a-time.js";

interface Reserved extends PostgresJsClient {
  release(): unknown;
}

/** The part of a pool that is used here. */
export interface SqlPool extends PostgresJsClient {
  options: { max: number; idle_timeout?: number | null; shared?: { typeArrayMap?: object } };
  reserve(): PromiseLike<Reserved>;
  /** In postgres.js 3, `sql` is the pool of one connection that it listens on. */
  listen: { (channel: unknown): Promise<unknown>; sql?: ListenerPool; channels?: object };
}

interface ListenerPool extends PostgresJsClient {
  close(): Promise<void>;
}

/** The stores' connection in a pool. */
interface OwnConnection {
  query: Query;
  /** Applies a call, and notes what that means for the runs that are held. */
  watch(apply: Apply, call: Call): ReturnType<Apply>;
}

// A day. A lease may be longer than a timer can wait.
const MAX_HOLD_MS = 86_400_000;

// A run that was forgotten while its lease lapsed is held again by its next call. That may be a hand-off's last
// renewal, which can ask for days.
const MAX_HOLD_AGAIN_MS = 300_000;

// Registered, so that all stores on a pool take the same connection, from either copy of the package.
const OWN_CONNECTION = Symbol.for("greatwait.postgres.connection.v1");

const queryOf = (sql: PostgresJsClient): Query => driverOf(sql, "client").query;

const unwatched = (query: Query): OwnConnection => ({
  query: oneAtATime(query),
  watch: (apply, call) => apply(call),
});

/** Whether this is a whole pool, and not one of its transactions or reserved connections. */
export const isSqlPool = (client: unknown): client is SqlPool =>
  hasMethods(client, "unsafe", "begin", "end") &&
  !hasMethods(client, "savepoint") &&
  !hasMethods(client, "release");

const isPostgresJs3 = (sql: SqlPool) => sql.options?.shared?.typeArrayMap !== undefined;

/**
 * In postgres.js 3, a statement on a reserved connection that has dropped ends the process. But it keeps a
 * connection apart for LISTEN, which reconnects by itself and ends with the pool.
 */
function listenerConnection(sql: SqlPool): OwnConnection {
  // `listen` creates its pool, and then throws on this invalid channel name before it sends anything.
  sql.listen(Object.create(null)).catch(ignore);
  const listener = sql.listen.sql;
  if (!listener) return unwatched(queryOf(sql));

  const query = queryOf(listener);
  const idleSeconds = sql.options.idle_timeout;
  let idleTimer: Timer | undefined;
  function closeUnlessListening(): void {
    if (Object.keys(sql.listen.channels ?? {}).length === 0) listener?.close().catch(ignore);
  }
  return unwatched(async (text, values) => {
    clearTimeout(idleTimer);
    try {
      return await query(text, values);
    } finally {
      // That pool ignores `idle_timeout`, on which a process may rely to exit.
      if (idleSeconds) idleTimer = startTimer(closeUnlessListening, idleSeconds * 1000, BACKGROUND);
    }
  });
}

/** Runs `before` whenever the pool is told to end, since it would wait for a reserved connection. */
function beforeEnd(sql: SqlPool, before: () => void): void {
  for (const name of ["end", "close", Symbol.asyncDispose]) {
    const end = name && fieldOf(sql, name);
    if (typeof end !== "function") continue;
    Reflect.set(sql, name, (...values: unknown[]) => {
      before();
      return end.apply(sql, values);
    });
  }
}

/** Reserves a connection from a run's claim until it settles, and gives it back when no run is held. */
function reservedConnection(sql: SqlPool): OwnConnection {
  const held = new Map<string, { leaseMs: number; timer: Timer }>();
  let reserved: Reserved | undefined;
  let statements = 0;
  let recalled = false;

  function giveBack(): void {
    reserved?.release();
    reserved = undefined;
    recalled = false;
  }

  function giveBackIfUnused(): void {
    if (statements === 0 && held.size === 0) giveBack();
  }

  function forget(run: string): void {
    clearTimeout(held.get(run)?.timer);
    held.delete(run);
    giveBackIfUnused();
  }

  /** A run that was handed off never settles here, so each is forgotten a lease after its last renewal. */
  function hold(run: string, leaseMs: number): void {
    clearTimeout(held.get(run)?.timer);
    const timer = startTimer(() => forget(run), Math.min(leaseMs, MAX_HOLD_MS), BACKGROUND);
    held.set(run, { leaseMs, timer });
  }

  const queryInTurn = oneAtATime(async (text, values) => {
    reserved ??= await sql.reserve();
    const query = queryOf(reserved);
    try {
      return await query(text, values);
    } catch (error) {
      // Keep the connection unless it has dropped, since reserving another means waiting behind handlers.
      await query("SELECT 1", []).catch(giveBack);
      throw error;
    } finally {
      if (recalled) giveBack();
    }
  });

  beforeEnd(sql, () => {
    if (statements === 0) giveBack();
    else recalled = true;
  });

  return {
    async query(text, values) {
      statements++;
      try {
        return await queryInTurn(text, values);
      } finally {
        statements--;
        giveBackIfUnused();
      }
    },

    async watch(apply, call) {
      if (!call.id.startsWith("run:") || call.owner === DOUBT_OWNER) return apply(call);
      const run = `${call.id} ${call.owner}`;
      const longestMs = call.operation === "claim" ? call.leaseMs : MAX_HOLD_AGAIN_MS;
      hold(run, held.get(run)?.leaseMs ?? Math.min(call.leaseMs, longestMs));
      const reply = await apply(call);
      if (reply.answer !== "claimed" && reply.answer !== "renewed") forget(run);
      return reply;
    },
  };
}

function newConnection(sql: SqlPool): OwnConnection {
  if (isPostgresJs3(sql)) return listenerConnection(sql);
  // Reserving a pool's only connection would leave handlers none.
  return sql.options.max > 1 ? reservedConnection(sql) : unwatched(queryOf(sql));
}

/** Gives the stores a connection of their own in a pool. */
export function sqlPoolConnection(sql: SqlPool): { query: Query; watch(apply: Apply): Apply } {
  checkOption(isPostgresJs3(sql) || hasMethods(sql, "reserve"), "client", "from postgres.js 3 or newer");
  // Looked up for each call, and kept on the options, since a proxy may stand for several pools.
  function connection(): OwnConnection {
    const { options } = sql;
    if (!(OWN_CONNECTION in options))
      Object.defineProperty(options, OWN_CONNECTION, { value: newConnection(sql) });
    return fieldOf(options, OWN_CONNECTION) as OwnConnection;
  }
  // Now, so that it is there to be ended with the pool.
  connection();
  return {
    query: (text, values) => connection().query(text, values),
    watch: (apply) => (call) => connection().watch(apply, call),
  };
}
