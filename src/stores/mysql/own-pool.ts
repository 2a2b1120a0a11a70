// The stores open a few connections of their own, with the settings of the user's mysql2 pool. So renewals
// and finishes never queue behind handlers, and no session setting or transaction is shared with them.
import { fieldOf, hasMethods } from "../../support/values.js";

type Callback<Value> = (error: unknown, value: Value) => void;

interface CoreConnection {
  config: object;
  query(options: { sql: string; values?: string[]; timeout?: number }, done: Callback<unknown>): unknown;
  release(): void;
  destroy(): void;
}

/** mysql2's callback pool, which a promise pool wraps. */
export interface CorePool {
  config: { connectionLimit: number; connectionConfig: { clientFlags: number } };
  _closed: boolean;
  getConnection(done: Callback<CoreConnection>): void;
  on(event: "connection", listener: (connection: CoreConnection) => void): unknown;
  emit(event: "connection", connection: CoreConnection): unknown;
  end(done?: (error?: unknown) => void): void;
}

/** Sends statements in one round trip, and gives mysql2's result. */
export type SendText = (sql: string, values: string[]) => Promise<unknown>;

// Calls travel in batches, so a few connections carry any load.
const MAX_CONNECTIONS = 4;

// Frees a connection whose server has vanished without closing it.
const QUERY_TIMEOUT_MS = 15_000;

// The protocol's CLIENT_MULTI_STATEMENTS and CLIENT_MULTI_RESULTS.
const MULTIPLE_STATEMENTS = 0x10000 | 0x20000;

const PLAIN_RESULTS = {
  multipleStatements: true,
  typeCast: true,
  rowsAsArray: false,
  nestTables: undefined,
  namedPlaceholders: false,
  queryFormat: undefined,
};

// READ COMMITTED locks no gaps. One second is the shortest wait that MySQL allows.
const SESSION = `SET SESSION TRANSACTION ISOLATION LEVEL READ COMMITTED;
  SET SESSION autocommit = 1, innodb_lock_wait_timeout = 1, sql_safe_updates = 0, sql_select_limit = 1000000`;

/** The callback pool of a mysql2 pool of either kind. */
export function corePoolOf(client: unknown): CorePool | undefined {
  const isCorePool = (pool: unknown) =>
    hasMethods(pool, "getConnection", "promise", "end") &&
    typeof fieldOf(fieldOf(fieldOf(pool, "config"), "connectionConfig"), "clientFlags") === "number";
  return [client, fieldOf(client, "pool")].find(isCorePool) as CorePool | undefined;
}

/** A copy that keeps the original's class and hidden fields, such as a password. */
const copyOf = <Value extends object>(original: Value, changes: object): Value =>
  Object.assign(
    Object.create(Object.getPrototypeOf(original), Object.getOwnPropertyDescriptors(original)),
    changes,
  );

function openBeside(users: CorePool): CorePool {
  const { connectionConfig, connectionLimit } = users.config;
  const limit = Math.min(connectionLimit || MAX_CONNECTIONS, MAX_CONNECTIONS);
  const config = copyOf(users.config, {
    connectionLimit: limit,
    maxIdle: limit,
    waitForConnections: true,
    queueLimit: 0,
    resetOnRelease: false,
    connectionConfig: copyOf(connectionConfig, {
      clientFlags: connectionConfig.clientFlags | MULTIPLE_STATEMENTS,
    }),
  });
  const own: CorePool = Reflect.construct(users.constructor, [{ config }]);

  own.on("connection", (connection) => {
    // The user's listeners may choose the database or a role.
    users.emit("connection", connection);
    Object.assign(connection.config, PLAIN_RESULTS);
  });

  // mysql2 has no event for the end of a pool.
  const end = users.end;
  users.end = (done) => {
    let open = 2;
    let failure: unknown;
    const ended = () => {
      if (--open === 0) done?.(failure);
    };
    own.end(ended);
    end.call(users, (error) => {
      failure = error;
      ended();
    });
  };
  return own;
}

const query = (connection: CoreConnection, sql: string, values: string[] = []) =>
  new Promise((resolve, reject) => {
    connection.query({ sql, values, timeout: QUERY_TIMEOUT_MS }, (error, result) =>
      error ? reject(error) : resolve(result),
    );
  });

const ownPools = new WeakMap<CorePool, CorePool>();
const prepared = new WeakSet<CoreConnection>();

/**
 * Sends on the stores' own connections, which all stores on one pool share, and which end with that pool.
 * A connection is kept after an error only if `isRoutine`: it may lead to a server that is no longer primary.
 */
export function sendBeside(users: CorePool, isRoutine: (error: unknown) => boolean): SendText {
  // A pool that has ended gives its own error.
  const own = users._closed ? users : (ownPools.get(users) ?? openBeside(users));
  ownPools.set(users, own);

  return async (sql, values) => {
    const connection = await new Promise<CoreConnection>((resolve, reject) => {
      own.getConnection((error, taken) => (error ? reject(error) : resolve(taken)));
    });
    try {
      if (!prepared.has(connection)) await query(connection, SESSION);
      prepared.add(connection);
      const result = await query(connection, sql, values);
      connection.release();
      return result;
    } catch (error) {
      if (isRoutine(error)) connection.release();
      else connection.destroy();
      throw error;
    }
  };
}
