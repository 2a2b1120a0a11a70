import { checkOption } from "../support/options.js";
import type { MaybePromise } from "../support/time.js";
import { fieldOf, hasMethods } from "../support/values.js";

/** Gives the secret of one of this endpoint's keys, or `undefined` if the key is unknown or retired. */
export type CallbackKeyResolver = (keyId: string, nowMs: number) => MaybePromise<string | undefined>;

/** A signing key. The fields admit `undefined` so that `process.env` values compile; unset ones throw. */
export interface CallbackKey {
  id: string | undefined;
  secret: string | undefined;
}

/** An endpoint's keys. A `next` whose three fields are all unset or empty means no rotation. */
export interface CallbackKeys {
  current: CallbackKey;
  next?: (CallbackKey & { overlapEndsAt: string | Date | undefined }) | undefined;
}

/** A key field, trimmed. It is "" if the value is no string, or is an unset variable turned into text. */
export function keyText(value: unknown): string {
  const text = typeof value === "string" ? value.trim() : "";
  return text === "undefined" || text === "null" ? "" : text;
}

const isSet = (value: unknown): boolean => Boolean(typeof value === "string" ? keyText(value) : value);

function requiredText(value: unknown, name: string): string {
  const text = keyText(value);
  checkOption(text, name, "a non-empty string");
  return text;
}

/** A key with both fields trimmed. Throws `invalid_option`, naming a field that is unset. */
export function checkedKey(key: CallbackKey | undefined, name: string): { id: string; secret: string } {
  return { id: requiredText(key?.id, `${name}.id`), secret: requiredText(key?.secret, `${name}.secret`) };
}

// A date in ISO order or as a `Date` prints it, a time, and a zone. Without one, hosts would read it differently.
const ZONED_TIME = /^(\D.*)?\d{4}.*\d\d:\d\d[\d:.]* ?(Z|UTC|GMT|[+-]\d\d)/i;

function requiredTime(value: unknown, name: string): number {
  const text = keyText(value);
  // With a space for the T, `Date.parse` also reads the zones that people and databases write, such as +00.
  const typedMs = ZONED_TIME.test(text) ? Date.parse(text.replace(/(\d)T/i, "$1 ")) : NaN;
  // Not `instanceof`: fake timers and test sandboxes replace `Date`.
  const timeMs = hasMethods(value, "getTime") ? Number(value) : typedMs;
  checkOption(timeMs >= 0, name, "a time with a zone, such as 2027-01-03T00:00Z");
  return timeMs;
}

function resolverFor(keys: CallbackKeys | undefined): (keyId: string, nowMs: number) => string | undefined {
  const current = checkedKey(keys?.current, "keys.current");
  const isRotating = Object.values(keys?.next ?? {}).some(isSet);
  const next = isRotating ? checkedKey(keys?.next, "keys.next") : undefined;
  const overlapEndsAt = next ? requiredTime(keys?.next?.overlapEndsAt, "keys.next.overlapEndsAt") : Infinity;
  return (keyId, nowMs) => {
    if (keyId === next?.id) return next.secret;
    return keyId === current.id && nowMs < overlapEndsAt ? current.secret : undefined;
  };
}

/**
 * Resolves an endpoint's keys through a rotation: the next key at once, the current one until
 * `overlapEndsAt`. Pass a function where the keys exist only at request time.
 *
 * @example
 * const resolveKey = createRotatingCallbackKeyResolver({ keys: callbackKeysFromEnv(process.env) });
 */
export function createRotatingCallbackKeyResolver(options: {
  keys: CallbackKeys | (() => MaybePromise<CallbackKeys>);
}): CallbackKeyResolver {
  const keys = options?.keys;
  if (typeof keys !== "function") return resolverFor(keys);
  return async (keyId, nowMs) => resolverFor(await keys())(keyId, nowMs);
}

const KEY_ID_VARIABLE = "GREATWAIT_ENDPOINT_KEY_ID";
const SECRET_VARIABLE = "GREATWAIT_ENDPOINT_SECRET";
const NEXT_KEY_ID_VARIABLE = "GREATWAIT_ENDPOINT_NEXT_KEY_ID";
const NEXT_SECRET_VARIABLE = "GREATWAIT_ENDPOINT_NEXT_SECRET";
const OVERLAP_ENDS_AT_VARIABLE = "GREATWAIT_ENDPOINT_OVERLAP_ENDS_AT";

/** `Deno.env` and `Netlify.env` have a `get` method where others have fields. */
function variableOf(env: object, name: string): unknown {
  const get = fieldOf(env, "get");
  return fieldOf(env, name) ?? (typeof get === "function" ? get.call(env, name) : undefined);
}

/**
 * Reads an endpoint's keys from `GREATWAIT_ENDPOINT_KEY_ID` and `_SECRET`, and during a rotation from
 * `_NEXT_KEY_ID`, `_NEXT_SECRET` and `_OVERLAP_ENDS_AT`. Throws `invalid_option`, naming a variable that is
 * missing or unreadable.
 *
 * @param env `process.env`, `Deno.env`, a Worker's `env`, or any other object that holds the variables.
 * @example
 * const resolveKey = createRotatingCallbackKeyResolver({ keys: callbackKeysFromEnv(process.env) });
 */
export function callbackKeysFromEnv(env: object): CallbackKeys {
  checkOption(env && typeof env === "object", "env", "an object, such as process.env");
  const text = (name: string) => requiredText(variableOf(env, name), name);

  const current = { id: text(KEY_ID_VARIABLE), secret: text(SECRET_VARIABLE) };
  const rotating = [NEXT_KEY_ID_VARIABLE, NEXT_SECRET_VARIABLE, OVERLAP_ENDS_AT_VARIABLE].some((name) =>
    isSet(variableOf(env, name)),
  );
  if (!rotating) return { current };

  const next = { id: text(NEXT_KEY_ID_VARIABLE), secret: text(NEXT_SECRET_VARIABLE) };
  const overlapEndsAt = new Date(
    requiredTime(variableOf(env, OVERLAP_ENDS_AT_VARIABLE), OVERLAP_ENDS_AT_VARIABLE),
  );
  return { current, next: { ...next, overlapEndsAt } };
}
