import {
  claimId,
  deliveryClaim,
  STORE_TIMEOUT_MS,
  type StoreClaim,
  storeClaim,
} from "../claims/held-claims.js";
import type { ReplayStore } from "../claims/stores.js";
import { bodyError, type CallbackRawBody, checkSize, exactBytes, MAX_BODY_BYTES } from "../protocol/body.js";
import { type CallbackEnvelope, parseEnvelope } from "../protocol/envelope.js";
import { type CallbackHeaders, parseHeaders } from "../protocol/headers.js";
import { type CallbackKeyResolver, keyText } from "../protocol/keys.js";
import { type CallbackOutcomeCode, type Outcome, STATUS } from "../protocol/outcomes.js";
import { createSigner, signatureMatches } from "../protocol/signature.js";
import { TOLERANCE_MS } from "../protocol/timestamp.js";
import { CallbackError, nameOf } from "../support/errors.js";
import { type CallbackEvent, type Emit, type EventIds, emitter } from "../support/events.js";
import { checkFunctions, checkNumbers, checkOption, checkStore } from "../support/options.js";
import { ignore, isPromise, systemClock, within } from "../support/time.js";

/** A request, as the adapters pass it to a receiver or a verifier. */
export interface CallbackRequest {
  rawBody: CallbackRawBody;
  headers: CallbackHeaders;
  /** If given, it must be POST or PUT. */
  method?: string | undefined;
  /** The host's way to stay alive after the answer. It gets one promise for all of the request's work. */
  waitUntil?: ((work: Promise<unknown>) => unknown) | undefined;
  /** Set where the host freezes once it has answered: `defer(work)` is then awaited. */
  awaitDeferred?: boolean | undefined;
}

/** Options of `createCallbackVerifier`, and the first half of a receiver's. */
export interface CallbackVerifierOptions {
  resolveKey: CallbackKeyResolver;
  replay: ReplayStore;
  /** Default 69,632. */
  maxBodyBytes?: number | undefined;
  /** Prefixes claim ids, for endpoints that share stores. */
  namespace?: string | undefined;
  /** The longest wait for one call to a store or the resolver. Default 5,000. */
  storeTimeoutMs?: number | undefined;
  /** The clock, in milliseconds. Default `Date.now`. */
  now?: (() => number) | undefined;
  /** Gets background faults and, from a receiver, each request's outcome. A throw changes nothing. */
  onEvent?: ((event: CallbackEvent) => unknown) | undefined;
}

/** A genuine delivery: its bytes, its envelope, its id, and the claim now held on that id. */
export type Verified = [
  rawBody: Uint8Array,
  envelope: CallbackEnvelope,
  deliveryId: string,
  claim: StoreClaim,
];

/** Checks the options, and makes the protocol's steps 1 to 8: prove a request genuine, then claim its id. */
export function createVerify({
  resolveKey,
  replay,
  namespace,
  maxBodyBytes = MAX_BODY_BYTES,
  storeTimeoutMs = STORE_TIMEOUT_MS,
  now = systemClock,
  onEvent = ignore,
}: CallbackVerifierOptions): (
  request: CallbackRequest,
  ids: EventIds,
  emit: Emit,
) => Promise<Verified | Outcome> {
  checkFunctions({ resolveKey, now, onEvent });
  checkStore(replay, "replay");
  checkNumbers({ maxBodyBytes, storeTimeoutMs });
  checkOption(
    namespace === undefined || (typeof namespace === "string" && /^\P{C}{1,200}$/u.test(namespace)),
    "namespace",
    "1 to 200 printable characters",
  );
  const sign = createSigner();

  return async (request, ids, emit) => {
    if (!/^(POST|PUT)$/i.test(request.method ?? "POST")) {
      return { code: "method_not_allowed", message: "The method must be POST or PUT." };
    }

    // 1, 2. Take the body as bytes, up to the limit.
    const { rawBody } = request;
    let body: Uint8Array;
    try {
      body = exactBytes(typeof rawBody === "function" ? await rawBody(maxBodyBytes) : rawBody);
      checkSize(body.length, maxBodyBytes);
    } catch (cause) {
      const error = bodyError(cause);
      return { code: error.code, message: error.message, error };
    }

    // 3. Check the content type and the five headers.
    const headers = parseHeaders(request.headers);
    if ("code" in headers) return headers;
    const [timestamp, deliveryId, occurrenceId, keyId, signature, sentAt] = headers;
    ids.deliveryId = deliveryId;
    ids.occurrenceId = occurrenceId;
    ids.keyId = keyId;

    // 4. Refuse a stale timestamp. Negated, so that a clock that gives NaN refuses too.
    const nowMs = now();
    const skew = Math.abs(nowMs - sentAt);
    if (!(skew <= TOLERANCE_MS)) {
      return {
        code: "stale_timestamp",
        message: `The timestamp is ${Math.ceil(skew / 1000)} s off. Check the clock.`,
      };
    }

    // 5. Find the key by its id.
    let secret: string;
    try {
      const key = within(storeTimeoutMs, resolveKey(keyId, nowMs));
      secret = keyText(isPromise(key) ? await key : key);
    } catch (error) {
      // Only our own errors are quoted: another's text could hold a secret.
      const cause = error instanceof CallbackError ? error.message : nameOf(error);
      return { code: "keys_unavailable", message: `resolveKey failed: ${cause}` };
    }
    if (!secret)
      return { code: "unknown_key", message: `The key ${keyId} is unknown or retired. Deploy it.` };

    // 6. Compare the signature. Nothing is parsed or stored before this passes.
    const expected = sign(secret, timestamp, deliveryId, body);
    if (!signatureMatches(signature, isPromise(expected) ? await expected : expected)) {
      const cure = /^["'`]/.test(secret) ? "Remove the quotes around the secret." : "Check the secret.";
      return { code: "invalid_signature", message: `The signature does not match the body. ${cure}` };
    }

    // 7. The signed occurrence id must equal the unsigned header's.
    const envelope = parseEnvelope(body);
    if (!envelope) {
      return {
        code: "malformed_envelope",
        message: "The body is not a valid envelope. Is the endpoint set to bare JSON?",
      };
    }
    if (envelope.occurrenceId !== occurrenceId) {
      return { code: "occurrence_mismatch", message: "The header does not match the body's occurrenceId." };
    }

    // 8. Claim the delivery id.
    const id = claimId(namespace, deliveryId);
    const delivery = storeClaim(replay, deliveryClaim(id, crypto.randomUUID()), storeTimeoutMs, emit);
    const answer = delivery.claim();
    const result = isPromise(answer) ? await answer : answer;
    if (result === "finished")
      return { code: "duplicate_delivery", message: "The delivery already finished." };
    if (result === "busy") return { code: "in_progress", message: "The delivery is in progress." };
    return result === "claimed" ? [body, envelope, deliveryId, delivery] : result;
  };
}

/** A verifier's verdict. Duplicates are not `ok`, though their `status` may be 200. */
export type CallbackVerification =
  | {
      ok: true;
      envelope: CallbackEnvelope;
      deliveryId: string;
      /** Records the delivery as finished, so that a replay gets `duplicate_delivery`. */
      finish(): Promise<void>;
      /** Gives the delivery up, so that a replay is verified afresh. */
      release(): Promise<void>;
    }
  | { ok: false; code: CallbackOutcomeCode; status: number; message: string };

/**
 * The receiver's first half alone. It stops forgeries and replays, but not retries: those have a new
 * delivery id, so running an occurrence once is left to the caller.
 *
 * @example
 * const verdict = await createCallbackVerifier({ resolveKey, replay })({ rawBody, headers });
 * if (!verdict.ok) return verdict.status;
 * try {
 *   await work(verdict.envelope);
 * } catch {
 *   await verdict.release();
 *   return 500;
 * }
 * await verdict.finish();
 * return 200;
 */
export function createCallbackVerifier(
  options: CallbackVerifierOptions,
): (request: CallbackRequest) => Promise<CallbackVerification> {
  const verify = createVerify(options ?? {});
  return async (request) => {
    const ids = {};
    const result = await verify(request, ids, emitter(options.onEvent ?? ignore, ids));
    if ("code" in result)
      return { ok: false, code: result.code, status: STATUS[result.code], message: result.message };
    const [, envelope, deliveryId, { finish, release }] = result;
    return { ok: true, envelope, deliveryId, finish: async () => finish(), release: async () => release() };
  };
}
