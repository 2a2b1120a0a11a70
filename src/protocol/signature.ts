import { nodeModules } from "../support/runtime.js";

/** Lower-case hex of the HMAC-SHA-256 of `prefix` then `body`, under one secret. */
type Hmac = (prefix: string, body: Uint8Array) => string | Promise<string>;

/** Lower-case hex of a digest. */
export const toHex = (digest: ArrayBuffer): string =>
  Array.from(new Uint8Array(digest), (byte) => byte.toString(16).padStart(2, "0")).join("");

function webHmac(secret: Uint8Array<ArrayBuffer>): Hmac {
  // The key is kept, not its promise: Workers forbid sharing a promise between requests.
  let key: CryptoKey | undefined;
  return async (prefix, body) => {
    key ??= await crypto.subtle.importKey("raw", secret, { name: "HMAC", hash: "SHA-256" }, false, ["sign"]);
    const message = new Uint8Array(prefix.length + body.length);
    message.set(new TextEncoder().encode(prefix));
    message.set(body, prefix.length);
    return toHex(await crypto.subtle.sign("HMAC", key, message));
  };
}

/** Chooses `node:crypto` where there is one, since it is several times faster, and else Web Crypto. */
function chooseHmac(): (secret: Uint8Array<ArrayBuffer>) => Hmac {
  const node = nodeModules().getBuiltinModule?.("node:crypto");
  if (!node) return webHmac;
  return (secret) => (prefix, body) =>
    node.createHmac("sha256", secret).update(prefix).update(body).digest("hex");
}

/** Computes the hex that follows `v1=` in a delivery's signature. */
export type Signer = (
  secret: string,
  timestamp: string,
  deliveryId: string,
  body: Uint8Array,
) => string | Promise<string>;

const MAX_PREPARED_KEYS = 100;

/** Makes a signer that prepares each secret once. */
export function createSigner(): Signer {
  const createHmac = chooseHmac();
  const prepared = new Map<string, Hmac>();
  return (secret, timestamp, deliveryId, body) => {
    let hmac = prepared.get(secret);
    if (!hmac) {
      if (prepared.size >= MAX_PREPARED_KEYS) prepared.clear();
      hmac = createHmac(new TextEncoder().encode(secret));
      prepared.set(secret, hmac);
    }
    return hmac(`${timestamp}.${deliveryId}.`, body);
  };
}

/** Compares a well-formed `v1=` signature with the expected hex, in time that does not depend on either. */
export function signatureMatches(signature: string, hex: string): boolean {
  let difference = 0;
  for (let index = 0; index < 64; index++) {
    difference |= signature.charCodeAt(index + 3) ^ hex.charCodeAt(index);
  }
  return difference === 0;
}
