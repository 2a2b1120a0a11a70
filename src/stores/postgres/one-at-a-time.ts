import { ignore } from "../../support/time.js";
import type { Query } from "./client.js";

/** Lets each statement start only when the one before it has ended. */
export function oneAtATime(query: Query): Query {
  let previous: Promise<unknown> = Promise.resolve();
  return (text, values) => {
    const rows = previous.then(() => query(text, values));
    previous = rows.then(ignore, ignore);
    return rows;
  };
}
