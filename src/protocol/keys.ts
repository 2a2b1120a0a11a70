import { checkOption } from "../support/options.js";
import type { MaybePromise } from "../support/time.js";
import { parseRfc3339 } from "./timestamp.js";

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

/** A key field, trimmed; "" if it is no string, or is what interpolating an unset variable leaves. */
export function keyText(value: unknown): string {
  const text = typeof value === "string" ? value.trim() : "";
  return text === "undefined" || text === "null" ? "" : text;
}

/** A key with both fields trimmed. Throws `invalid_option`, naming a field that is unset. */
export function readKey(key: CallbackKey | undefined, name: string): [id: string, secret: string] {
  const read = (field: keyof CallbackKey) => {
    const text = keyText(key?.[field]);
    checkOption(text, `${name}.${field}`, "a non-empty string");
    return text;
  };
  return [read("id"), read("secret")];
}

const isSet = (value: unknown) => (typeof value === "string" ? keyText(value) : value);

function resolverFor(keys: CallbackKeys | undefined): (keyId: string, nowMs: number) => string | undefined {
  const [id, secret] = readKey(keys?.current, "keys.current");
  const next = keys?.next;
  if (!next || !Object.values(next).some(isSet)) return (keyId) => (keyId === id ? secret : undefined);

  const [nextId, nextSecret] = readKey(next, "keys.next");
  const ends = next.overlapEndsAt;
  const overlapEndsAt = ends instanceof Date ? Number(ends) : parseRfc3339(keyText(ends));
  checkOption(overlapEndsAt >= 0, "keys.next.overlapEndsAt", "an ISO instant with a time zone");
  return (keyId, nowMs) => {
    if (keyId === nextId) return nextSecret;
    return keyId === id && nowMs < overlapEndsAt ? secret : undefined;
  };
}

/**
 * Resolves an endpoint's keys through a rotation: the next key at once, the current one until
 * `overlapEndsAt`. Pass a function where the keys exist only at request time.
 *
 * @example
 * const resolveKey = createRotatingCallbackKeyResolver({ keys: { current: { id, secret } } });
 */
export function createRotatingCallbackKeyResolver(options: {
  keys: CallbackKeys | (() => MaybePromise<CallbackKeys>);
}): CallbackKeyResolver {
  const keys = options?.keys;
  if (typeof keys !== "function") return resolverFor(keys);
  return async (keyId, nowMs) => resolverFor(await keys())(keyId, nowMs);
}
