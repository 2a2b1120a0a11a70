// Keeps the stores' statements from waiting behind handlers in a pg pool. While the pool is full they go through
// a spare one, made with the same options.
import { checkOption } from "../../support/options.js";
import { isWorkers } from "../../support/runtime.js";
import { ignore } from "../../support/time.js";
import { fieldOf, hasMethods } from "../../support/values.js";
import type { Query, QueryClient } from "./client.js";
import { hasSqlState } from "./errors.js";

/** The part of a pg pool that is used here. */
export interface PgPool extends QueryClient {
  options: { max: number; maxUses?: number };
  Client: unknown;
  totalCount: number;
  idleCount: number;
  waitingCount: number;
  ending: boolean;
  on(event: string, listener: (value: unknown) => void): unknown;
  emit(event: string, value: unknown): unknown;
}

// Its connections close by themselves, so that nothing has to end it.
const SPARE_OPTIONS = { max: 2, min: 0, idleTimeoutMillis: 1000 };

const TOO_MANY_CONNECTIONS = ["53300"];

/** By the pool's options, which are the same object through a proxy. Stores on one pool share its spare. */
const spares = new WeakMap<object, PgPool>();

/** Whether this is a pool of pg, or of a driver that is built on it. */
export const isPgPool = (client: unknown): client is PgPool =>
  hasMethods(client, "query", "connect", "Client") &&
  typeof fieldOf(fieldOf(client, "options"), "max") === "number";

const isFull = (pool: PgPool) => pool.totalCount - pool.idleCount + pool.waitingCount >= pool.options.max;

/** pg's own pool class. A subclass may take other arguments, and so connect somewhere else. */
function poolClassOf(pool: PgPool): new (options: object) => PgPool {
  let prototype = Object.getPrototypeOf(pool);
  while (!Object.hasOwn(prototype, "newClient")) prototype = Object.getPrototypeOf(prototype);
  return prototype.constructor;
}

function spareOf(pool: PgPool): PgPool {
  const existing = spares.get(pool.options);
  if (existing) return existing;

  // The password is not enumerable, so a spread leaves it out.
  const password = "password" in pool.options ? { password: pool.options.password } : {};
  const spare = new (poolClassOf(pool))({
    ...pool.options,
    ...password,
    ...SPARE_OPTIONS,
    Client: pool.Client,
    // On Workers there is no process to keep alive, and a timer may have no `unref` for pg to call.
    allowExitOnIdle: !isWorkers(),
  });
  spare.on("error", ignore);
  // The user's listeners may set the role or the search path.
  spare.on("connect", (connection) => pool.emit("connect", connection));
  spares.set(pool.options, spare);
  return spare;
}

/** Queries through a pool, without waiting for its other users. */
export function pgPoolQuery(pool: PgPool): Query {
  checkOption(
    "maxUses" in pool.options,
    "client",
    "a pool of pg 8.1 or newer: older ones never connect on this Node",
  );

  async function resultOf(text: string, values: string[]): Promise<unknown> {
    if (pool.ending || !isFull(pool)) return pool.query(text, values);
    try {
      return await spareOf(pool).query(text, values);
    } catch (error) {
      if (!hasSqlState(error, TOO_MANY_CONNECTIONS)) throw error;
      return pool.query(text, values);
    }
  }
  return async (text, values) => fieldOf(await resultOf(text, values), "rows");
}
