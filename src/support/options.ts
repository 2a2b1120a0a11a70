import { CallbackError } from "./errors.js";
import { fieldOf } from "./values.js";

// The longest delay that timers honour.
const MAX_TIMER_MS = 2 ** 31 - 1;

/** Throws `invalid_option`, naming the option but never its value, unless `valid`. */
export function checkOption(valid: unknown, name: string, expected: string): asserts valid {
  if (!valid) throw new CallbackError("invalid_option", `${name} must be ${expected}.`);
}

/** Checks that each of these options is a whole number up to `max`, which may be `Infinity`. */
export function checkNumbers(options: Record<string, number>, max = MAX_TIMER_MS): void {
  for (const [name, value] of Object.entries(options)) {
    const whole = Number.isInteger(value) || value === Infinity;
    checkOption(whole && value > 0 && value <= max, name, `an integer from 1 to ${max}`);
  }
}

/** Checks that an option is a boolean. A string such as "false" is refused rather than read as true. */
export function checkBoolean(value: unknown, name: string): void {
  checkOption(typeof value === "boolean", name, "a boolean");
}

/** Checks that each of these options is a function. */
export function checkFunctions(options: Record<string, unknown>): void {
  for (const name in options) checkOption(typeof options[name] === "function", name, "a function");
}

/** Checks that an option is a store: it has the three claim operations, and any in `more`. */
export function checkStore(store: unknown, name: string, ...more: string[]): void {
  for (const method of ["claim", "finish", "release", ...more]) {
    checkFunctions({ [`${name}.${method}`]: fieldOf(store, method) });
  }
}
