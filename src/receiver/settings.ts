// The options of a verifier and a receiver. They are checked and given their defaults here, once.
import { checkNamespace } from "../claims/ids.js";
import { LEASE_MS, STORE_TIMEOUT_MS } from "../claims/limits.js";
import type { OccurrenceStore, ReplayStore } from "../claims/stores.js";
import { MAX_BODY_BYTES } from "../protocol/body.js";
import type { CallbackEnvelope } from "../protocol/envelope.js";
import type { CallbackKeyResolver } from "../protocol/keys.js";
import { createHmac } from "../protocol/signature.js";
import type { CallbackDelivery } from "../run/delivery.js";
import type { CallbackSchema } from "../run/schema.js";
import type { OnEvent } from "../support/events.js";
import { checkFunctions, checkNumbers, checkOption, checkStore } from "../support/options.js";
import { ignore, systemClock } from "../support/time.js";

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
  onEvent?: OnEvent | undefined;
}

/** Options of `createCallbackReceiver`. */
export interface CallbackReceiverOptions<Data = unknown> extends CallbackVerifierOptions {
  occurrences: OccurrenceStore;
  /** The work. Returning means it finished; a throw answers 500, and Greatwait retries. */
  handler: (delivery: CallbackDelivery<NoInfer<Data>>) => unknown;
  /** Any Standard Schema. It validates and types `delivery.data`. */
  schema?: CallbackSchema<Data> | undefined;
  /**
   * Whether any finished run suppresses every later delivery, redeliveries included. Default `false`.
   * A function decides for each verified envelope, before `schema` has seen its data.
   */
  strictOnceOnly?: boolean | ((envelope: CallbackEnvelope) => boolean) | undefined;
  /** The most runs at once, `defer(work)` included. Work counts until it ends, even past `maxRunMs`. Default: no limit. */
  concurrency?: number | undefined;
  /** How long a callback waits for its turn before it gets 503. Default 10,000. */
  maxWaitMs?: number | undefined;
  /** How long an unfinished run stays claimed without renewal. Default 30,000. */
  leaseMs?: number | undefined;
  /** When renewal gives up on a hung handler. Default 15 minutes; `Infinity` for a strict run. */
  maxRunMs?: number | undefined;
  /** How long finished runs are remembered. Default 30 days; `Infinity` for a strict run. */
  retainMs?: number | undefined;
  /** Gets exactly what the handler or its deferred work threw. A throw here changes nothing. */
  onHandlerError?: ((error: unknown, delivery: CallbackDelivery<NoInfer<Data>>) => unknown) | undefined;
}

/** A verifier's options, resolved. */
export type VerifierSettings = ReturnType<typeof verifierSettings>;

/** A receiver's options, resolved. */
export type ReceiverSettings = ReturnType<typeof receiverSettings>;

/** Checks a verifier's options. Throws `invalid_option`. */
export function verifierSettings({
  resolveKey,
  replay,
  namespace,
  onEvent,
  maxBodyBytes = MAX_BODY_BYTES,
  storeTimeoutMs = STORE_TIMEOUT_MS,
  now = systemClock,
}: CallbackVerifierOptions) {
  checkFunctions({ resolveKey, now });
  if (onEvent !== undefined) checkFunctions({ onEvent });
  checkStore(replay, "replay");
  checkNamespace(namespace);
  return {
    resolveKey,
    now,
    ...checkNumbers({ maxBodyBytes, storeTimeoutMs }),
    replay,
    namespace,
    onEvent,
    hmac: createHmac(),
  };
}

/** Checks a receiver's options. Throws `invalid_option`. */
export function receiverSettings(options: CallbackReceiverOptions) {
  const shared = verifierSettings(options);
  const {
    occurrences,
    handler,
    schema,
    onHandlerError = ignore,
    strictOnceOnly = false,
    leaseMs = LEASE_MS,
    concurrency = Infinity,
    maxWaitMs = 10_000,
    maxRunMs = 15 * 60_000,
    retainMs = 30 * 86_400_000,
  } = options;
  checkStore(occurrences, "occurrences", "renew");
  checkOption(schema === undefined || schema?.["~standard"], "schema", "a Standard Schema");
  const isChooser = typeof strictOnceOnly === "function";
  checkOption(isChooser || typeof strictOnceOnly === "boolean", "strictOnceOnly", "a boolean or a function");
  return {
    ...shared,
    ...checkFunctions({ handler, onHandlerError }),
    ...checkNumbers({ leaseMs, maxWaitMs }),
    ...checkNumbers({ concurrency, maxRunMs, retainMs }, Infinity),
    occurrences,
    schema,
    strictOnceOnly,
    /** What a strict run has in place of the two usual limits. */
    strict: { maxRunMs: options.maxRunMs ?? Infinity, retainMs: options.retainMs ?? Infinity },
  };
}
