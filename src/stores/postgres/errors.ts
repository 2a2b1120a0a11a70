import { fieldOf } from "../../support/values.js";
import { sharedConnection } from "../shared/transaction.js";

// Where drivers put the SQLSTATE (Bun uses `errno`), and where ORMs put the error that they wrap.
const STATE_FIELDS = ["code", "errno", "sqlState", "originalCode"];
const WRAPPED_FIELDS = ["cause", "meta", "driverAdapterError", "driverError", "original"];
const MAX_WRAPPINGS = 4;

/** Whether an error, or one that it wraps, has one of these SQLSTATEs. */
export function hasSqlState(error: unknown, states: readonly unknown[], depth = 0): boolean {
  if (!error || depth > MAX_WRAPPINGS) return false;
  return (
    STATE_FIELDS.some((name) => states.includes(fieldOf(error, name))) ||
    WRAPPED_FIELDS.some((name) => hasSqlState(fieldOf(error, name), states, depth + 1))
  );
}

/** The error for stores whose one connection is also used for transactions. */
export const joinedTransaction = (): Error =>
  sharedConnection("Give the stores a pool, or a connection that runs no transactions.");
