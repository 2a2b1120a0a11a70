import { fieldOf } from "../support/values.js";
import type { Run } from "./run.js";

/** Links what the user holds to its run. Registered, so that ESM and CommonJS copies of the package agree. */
export const RUN = Symbol.for("greatwait.run.v2");

/** Links a value to its run, out of sight of loggers, spreads and JSON. */
export function linkToRun<Value extends object>(value: Value, run: Run): Value {
  if (!(RUN in value)) Object.defineProperty(value, RUN, { get: () => run });
  return value;
}

/** The run behind a delivery, a job or a live completion, or behind an object that has their `signal`. */
export const runOf = (value: unknown): Run | undefined =>
  (fieldOf(value, RUN) ?? fieldOf(fieldOf(value, "signal"), RUN)) as Run | undefined;
