// A broken deferred key makes COMMIT fail, so even code that swallows our error cannot commit an effect.
import { isObject } from "../../support/values.js";
import type { Connection } from "./database.js";

// The table is private to the connection, and no row of it is ever committed.
const CREATE_TABLE = `CREATE TEMP TABLE IF NOT EXISTS greatwait_must_roll_back (
  id INTEGER PRIMARY KEY,
  missing INTEGER REFERENCES greatwait_must_roll_back DEFERRABLE INITIALLY DEFERRED
)`;
const BREAK_KEY = "INSERT INTO greatwait_must_roll_back (missing) VALUES (-1) RETURNING id";

function enforcesKeys(connection: Connection): boolean {
  const [row] = connection.prepare("PRAGMA foreign_keys").all();
  return isObject(row) && Number(Object.values(row)[0]) === 1;
}

/**
 * `foreign_keys` cannot change inside a transaction, so this one is exchanged for an empty one. In between, one
 * statement is compiled with the checks on. The pragma acts when compiled, and running it would undo that work.
 */
function restartWithBrokenKey(connection: Connection): void {
  connection.exec("ROLLBACK");
  let breakKey: { all(): unknown };
  try {
    connection.exec(CREATE_TABLE);
    connection.prepare("PRAGMA foreign_keys = ON");
    breakKey = connection.prepare(BREAK_KEY);
  } finally {
    connection.prepare("PRAGMA foreign_keys = OFF");
    connection.exec("BEGIN");
  }
  breakKey.all();
}

/** Leaves the connection in a transaction that can only roll back. Never throws. */
export function doomTransaction(connection: Connection): void {
  try {
    // Some errors, such as a full disk, have already rolled back. Later statements would commit by themselves.
    connection.begin("BEGIN");
    if (enforcesKeys(connection)) connection.exec(`${CREATE_TABLE}; ${BREAK_KEY}`);
    else restartWithBrokenKey(connection);
  } catch {
    // The error that led here says more.
  }
}
