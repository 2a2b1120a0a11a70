import { bodyError, checkSize, exactBytes } from "../protocol/body.js";
import { type Authentic, parseEnvelope, triggerOf } from "../protocol/envelope.js";
import { parseHeaders } from "../protocol/headers.js";
import { keyText } from "../protocol/keys.js";
import { type Checked, refuse } from "../protocol/outcomes.js";
import { type CallbackRequest, isCallbackMethod } from "../protocol/request.js";
import { signatureMatches, signedPrefix } from "../protocol/signature.js";
import { parseInstant, TOLERANCE_MS } from "../protocol/timestamp.js";
import { CallbackError, nameOf } from "../support/errors.js";
import type { Events } from "../support/events.js";
import { withTimeout } from "../support/time.js";
import type { VerifierSettings } from "./settings.js";

/** The protocol's steps 1 to 7. Nothing is parsed before the signature has passed, and nothing is stored. */
export async function authenticate(
  request: CallbackRequest,
  settings: VerifierSettings,
  events: Events,
): Promise<Checked<Authentic>> {
  const { maxBodyBytes, storeTimeoutMs, resolveKey, now, hmac } = settings;
  if (!isCallbackMethod(request.method))
    return refuse("method_not_allowed", "The method must be POST or PUT.");

  // 1, 2. Take the body as bytes, up to the limit.
  const { rawBody } = request;
  let body: Uint8Array;
  try {
    body = exactBytes(typeof rawBody === "function" ? await rawBody(maxBodyBytes) : rawBody);
    checkSize(body.length, maxBodyBytes);
  } catch (cause) {
    const error = bodyError(cause);
    return refuse(error.code, error.message, error);
  }

  // 3. Check the content type and the five headers.
  const headers = parseHeaders(request.headers);
  if (!headers.ok) return headers;
  const { deliveryId, occurrenceId, keyId, timestamp, signature } = headers;
  events.known = { deliveryId, occurrenceId, keyId };

  // 4. Refuse a stale timestamp. A clock that gives NaN refuses too.
  const nowMs = now();
  const skewMs = Math.abs(nowMs - parseInstant(timestamp));
  const isFresh = skewMs <= TOLERANCE_MS;
  if (!isFresh) {
    return refuse("stale_timestamp", `The timestamp is ${Math.ceil(skewMs / 1000)} s off. Check the clock.`);
  }

  // 5. Find the key by its id.
  let secret: string;
  try {
    secret = keyText(await withTimeout(storeTimeoutMs, resolveKey(keyId, nowMs)));
  } catch (error) {
    // Only our own errors are quoted: another's text could hold a secret.
    const cause = error instanceof CallbackError ? error.message : nameOf(error);
    return refuse("keys_unavailable", `resolveKey failed: ${cause}`);
  }
  if (!secret) return refuse("unknown_key", `The key ${keyId} is unknown or retired.`);
  events.secrets.push(secret);

  // 6. Compare the signature in constant time.
  if (!signatureMatches(signature, await hmac(secret, signedPrefix(timestamp, deliveryId), body))) {
    return refuse("invalid_signature", "The signature does not match. Check the secret, without quotes.");
  }

  // 7. The signed occurrence id must equal the unsigned header's.
  const envelope = parseEnvelope(body);
  if (!envelope) {
    return refuse("malformed_envelope", "The body is not a valid envelope. Is it bare JSON?");
  }
  if (envelope.occurrenceId !== occurrenceId) {
    return refuse("occurrence_mismatch", "The occurrenceId does not match the header.");
  }

  events.secrets.push(envelope.completion?.token);
  Object.assign(events.known, {
    scheduleId: envelope.scheduleId,
    attempt: envelope.attempt,
    trigger: triggerOf(envelope),
  });
  return { ok: true, rawBody: body, envelope, deliveryId };
}
