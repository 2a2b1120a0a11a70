import { builtinModule } from "../support/runtime.js";

/** Lower-case hex of some bytes. */
export const toHex = (bytes: ArrayBuffer | Uint8Array): string =>
  Array.from(new Uint8Array(bytes), (byte) => byte.toString(16).padStart(2, "0")).join("");

/** Lower-case hex of the HMAC-SHA-256 of `prefix` then `body`. */
export type Hmac = (secret: string, prefix: string, body: Uint8Array) => string | Promise<string>;

const webHmac: Hmac = async (secret, prefix, body) => {
  const algorithm = { name: "HMAC", hash: "SHA-256" };
  const key = await crypto.subtle.importKey("raw", new TextEncoder().encode(secret), algorithm, false, [
    "sign",
  ]);
  const message = await new Blob([prefix, body as Uint8Array<ArrayBuffer>]).arrayBuffer();
  return toHex(await crypto.subtle.sign(algorithm, key, message));
};

/** Chooses `node:crypto` where there is one, since it is several times faster, and else Web Crypto. */
export function createHmac(): Hmac {
  const node = builtinModule("node:crypto");
  if (!node) return webHmac;
  return (secret, prefix, body) =>
    node.createHmac("sha256", secret).update(prefix).update(body).digest("hex");
}

/** What is signed before the body's bytes. */
export const signedPrefix = (timestamp: string, deliveryId: string): string => `${timestamp}.${deliveryId}.`;

/** Compares a well-formed `v1=` signature with the expected hex, in time that does not depend on either. */
export function signatureMatches(signature: string, hex: string): boolean {
  let difference = 0;
  for (let index = 0; index < 64; index++) {
    difference |= signature.charCodeAt(index + 3) ^ hex.charCodeAt(index);
  }
  return difference === 0;
}
