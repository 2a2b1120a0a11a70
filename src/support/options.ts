import { CallbackError } from "./errors.js";
import { fieldOf } from "./values.js";

/** Throws `invalid_option`, naming the option but never its value, unless `valid`. */
export function checkOption(valid: unknown, name: string, expected: string): asserts valid {
  if (!valid) throw new CallbackError("invalid_option", `${name} must be ${expected}.`);
}

/**
 * Checks that each of these options is a whole number, and gives them back.
 *
 * @param max May be `Infinity`. By default, the longest delay that timers honour.
 */
export function checkNumbers<Options extends Record<string, number>>(
  options: Options,
  max = 2 ** 31 - 1,
): Options {
  for (const [name, value] of Object.entries(options)) {
    checkOption(
      (Number.isInteger(value) || value === Infinity) && value > 0 && value <= max,
      name,
      `an integer from 1 to ${max}`,
    );
  }
  return options;
}

/** Checks that an option is a boolean. A string such as "false" is refused rather than read as true. */
export function checkBoolean(value: unknown, name: string): void {
  checkOption(typeof value === "boolean", name, "a boolean");
}

/** Checks that each of these options is a function, and gives them back. */
export function checkFunctions<Options extends Record<string, unknown>>(options: Options): Options {
  for (const [name, value] of Object.entries(options))
    checkOption(typeof value === "function", name, "a function");
  return options;
}

/** Checks that an option is a store: it has the three claim operations, and any in `more`. */
export function checkStore(store: unknown, name: string, ...more: string[]): void {
  for (const method of ["claim", "finish", "release", ...more]) {
    checkFunctions({ [`${name}.${method}`]: fieldOf(store, method) });
  }
}
