import { type CallbackKeyResolver, createRotatingCallbackKeyResolver } from "../../protocol/keys.js";
import { CallbackError } from "../../support/errors.js";
import { checkNumbers } from "../../support/options.js";
import { randomId } from "./sign.js";

/** A signing key with both fields set. */
export interface TestKey {
  id: string;
  secret: string;
}

/** Greatwait's calls for an endpoint's keys. */
export interface TestKeyRotation {
  /** Knows each key the moment it is made, like a receiver whose keys are always deployed in time. */
  resolveKey: CallbackKeyResolver;
  /** Makes a key and signs with it at once. Throws during an overlap. `overlapSeconds` is at most, and by default, 86,400. */
  rotateSigningKey(options?: { overlapSeconds?: number | undefined }): {
    keyId: string;
    secret: string;
    shownOnce: true;
  };
  /** Clears the reminder, and nothing else. */
  acknowledgeSigningKeyRotation(): void;
  /** The keys as they stand, without their secrets. `reminder` is set from a rotation to its acknowledgement. */
  signingKeys(): { current: { id: string }; next?: { id: string; overlapEndsAt: string }; reminder: boolean };
}

const MAX_OVERLAP_SECONDS = 86_400;

/** A new random key. */
export const randomKey = (): TestKey => ({ id: randomId("key"), secret: randomId("secret") });

/** Keeps one endpoint's keys. `signingKey` gives the one to sign with now. */
export function createSigningKeys(
  first: TestKey,
  now: () => number,
): TestKeyRotation & { signingKey(): TestKey } {
  let keys: { current: TestKey; next?: TestKey & { overlapEndsAt: string } } = { current: first };
  let reminder = false;

  function keysNow() {
    if (keys.next && now() >= Date.parse(keys.next.overlapEndsAt)) keys = { current: keys.next };
    return keys;
  }

  return {
    signingKey: () => keys.next ?? keys.current,
    resolveKey: createRotatingCallbackKeyResolver({ keys: keysNow }),
    rotateSigningKey({ overlapSeconds = MAX_OVERLAP_SECONDS } = {}) {
      checkNumbers({ overlapSeconds }, MAX_OVERLAP_SECONDS);
      const { current, next } = keysNow();
      if (next) {
        const message = `No rotation can start until the overlap ends at ${next.overlapEndsAt}. Skip there with advance().`;
        throw new CallbackError("invalid_option", message);
      }
      const { id, secret } = randomKey();
      const overlapEndsAt = new Date(now() + overlapSeconds * 1000).toISOString();
      keys = { current, next: { id, secret, overlapEndsAt } };
      reminder = true;
      return { keyId: id, secret, shownOnce: true };
    },
    acknowledgeSigningKeyRotation() {
      reminder = false;
    },
    signingKeys() {
      const { current, next } = keysNow();
      return {
        current: { id: current.id },
        ...(next && { next: { id: next.id, overlapEndsAt: next.overlapEndsAt } }),
        reminder,
      };
    },
  };
}
