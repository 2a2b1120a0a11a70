/** Whether a value can have fields. Functions count, since some database clients are functions. */
export const isObject = (value: unknown): value is Record<PropertyKey, unknown> =>
  (typeof value === "object" && value !== null) || typeof value === "function";

/** One field of a value that could be anything, such as a caught error. */
export const fieldOf = (value: unknown, name: PropertyKey): unknown =>
  (value as Record<PropertyKey, unknown> | undefined)?.[name];

/** Whether a value has all of these methods. */
export const hasMethods = (value: unknown, ...names: string[]): boolean =>
  names.every((name) => typeof fieldOf(value, name) === "function");

/** Names a value's class or type for an error message, without showing what it holds. */
export const describeType = (value: unknown): string =>
  value === null ? "null" : (typeof value === "object" && value.constructor?.name) || typeof value;

/** The text of whatever was thrown. */
export function messageOf(error: unknown): string {
  const message = isObject(error) ? error.message : String(error);
  return typeof message === "string" ? message : "";
}
