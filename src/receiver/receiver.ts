import { claimId, STORE_TIMEOUT_MS, storeClaim } from "../claims/held-claims.js";
import type { OccurrenceStore, RunClaim } from "../claims/stores.js";
import { isRedelivery } from "../protocol/envelope.js";
import { type CallbackResponse, type Outcome, responseFor } from "../protocol/outcomes.js";
import type { CallbackDelivery } from "../run/delivery.js";
import { createExecute } from "../run/run.js";
import type { CallbackSchema } from "../run/schema.js";
import { callHook, type Emit, type EventIds, emitter } from "../support/events.js";
import { checkBoolean, checkFunctions, checkNumbers, checkOption, checkStore } from "../support/options.js";
import { ignore, isPromise, systemClock, unlessAborted } from "../support/time.js";
import { type CallbackRequest, type CallbackVerifierOptions, createVerify } from "./verifier.js";

/** Options of `createCallbackReceiver`. */
export interface CallbackReceiverOptions<Data = unknown> extends CallbackVerifierOptions {
  occurrences: OccurrenceStore;
  /** The work. Returning means it finished; a throw answers 500, and Greatwait retries. */
  handler: (delivery: CallbackDelivery<NoInfer<Data>>) => unknown;
  /** Any Standard Schema. It validates and types `delivery.data`. */
  schema?: CallbackSchema<Data> | undefined;
  /** Whether any finished run suppresses every later delivery, redeliveries included. Default `false`. */
  strictOnceOnly?: boolean | undefined;
  /** How long an unfinished run stays claimed without renewal. Default 30,000. */
  leaseMs?: number | undefined;
  /** When renewal gives up on a hung handler. Default 15 minutes; `Infinity` under `strictOnceOnly`. */
  maxRunMs?: number | undefined;
  /** How long finished runs are remembered. Default 30 days; `Infinity` under `strictOnceOnly`. */
  retainMs?: number | undefined;
  /** Gets exactly what the handler or its deferred work threw. A throw here changes nothing. */
  onHandlerError?: ((error: unknown, delivery: CallbackDelivery<NoInfer<Data>>) => unknown) | undefined;
}

/** What the adapters need: a receiver, or any function that wraps one. */
export type CallbackReceive = (request: CallbackRequest) => Promise<CallbackResponse>;

/** Turns a request into the answer for Greatwait. Never rejects. */
export interface CallbackReceiver extends CallbackReceive {
  /** Resolves once running and deferred work has ended. Rejects with the reason if `signal` aborts first. */
  drain(options?: { signal?: AbortSignal | undefined }): Promise<void>;
}

/**
 * Makes the function that verifies a callback, runs `handler` once for each run, and gives the answer.
 * Mount it with one of the adapters.
 *
 * @example
 * const receive = createCallbackReceiver({ occurrences, replay, resolveKey, handler: (d) => work(d.data) });
 */
export function createCallbackReceiver<Data = unknown>(
  options: CallbackReceiverOptions<Data>,
): CallbackReceiver {
  const verify = createVerify(options ?? {});
  const {
    occurrences,
    handler,
    schema,
    namespace,
    strictOnceOnly = false,
    leaseMs = 30_000,
    maxRunMs = strictOnceOnly ? Infinity : 15 * 60_000,
    retainMs = strictOnceOnly ? Infinity : 30 * 86_400_000,
    storeTimeoutMs = STORE_TIMEOUT_MS,
    now = systemClock,
    onEvent = ignore,
    onHandlerError = ignore,
  } = options as CallbackReceiverOptions;
  checkStore(occurrences, "occurrences", "renew");
  checkFunctions({ handler, onHandlerError });
  checkOption(schema === undefined || schema?.["~standard"], "schema", "a Standard Schema");
  checkBoolean(strictOnceOnly, "strictOnceOnly");
  checkNumbers({ leaseMs });
  checkNumbers({ maxRunMs, retainMs }, Infinity);
  const execute = createExecute(handler, onHandlerError, schema, maxRunMs, now);

  /** The protocol's eleven steps. */
  async function handle(
    request: CallbackRequest,
    ids: EventIds,
    emit: Emit,
    inBackground: (work: Promise<void>) => void,
  ): Promise<Outcome> {
    // 1 to 8. Prove that the delivery is genuine, and claim its id.
    const verified = await verify(request, ids, emit);
    if ("code" in verified) return verified;
    const [, envelope, , delivery] = verified;

    // 9. Read the trigger.
    const claim: RunClaim = {
      id: claimId(namespace, envelope.occurrenceId),
      owner: delivery.owner,
      leaseMs,
      retainMs,
      redeliveryAttempt: isRedelivery(envelope) ? envelope.attempt : 0,
      strictOnceOnly,
    };

    // 10. Claim the run.
    const run = storeClaim(occurrences, claim, storeTimeoutMs, emit);
    const answer = run.claim(delivery);
    const result = isPromise(answer) ? await answer : answer;
    if (result === "finished") {
      await delivery.finish();
      return { code: "duplicate_run", message: "The run already finished." };
    }
    if (result === "busy") {
      await delivery.release();
      return { code: "in_progress", message: "The run is in progress." };
    }
    if (result !== "claimed") return result;

    // 11. Do the work, then finish or release both claims.
    return await execute(verified, claim, run, emit, request.awaitDeferred ? undefined : inBackground);
  }

  // A count, not a set of promises: Workers forbid sharing a promise between requests.
  let active = 0;
  const draining: (() => void)[] = [];

  async function receive(request: CallbackRequest): Promise<CallbackResponse> {
    const startedAt = onEvent === ignore ? 0 : performance.now();
    const ids = {};
    const emit = emitter(onEvent, ids);
    let background: Promise<void> | undefined;
    let releaseHost = ignore;
    const end = () => {
      releaseHost();
      if (--active === 0) while (draining.length) draining.pop()?.();
    };

    active++;
    let outcome: Outcome;
    try {
      // Asked for first, so that the result is recorded even if the caller hangs up mid-handler.
      if (request.waitUntil) callHook(request.waitUntil, new Promise<void>((done) => (releaseHost = done)));
      outcome = await handle(request, ids, emit, (work) => (background = work));
    } catch (error) {
      outcome = { code: "handler_failed", message: "The receiver failed.", error };
    }

    const response = responseFor(outcome.code);
    if (emit !== ignore)
      emit({ ...outcome, status: response.status, durationMs: performance.now() - startedAt });
    if (background) background.then(end);
    else end();
    return response;
  }

  receive.drain = async ({ signal }: { signal?: AbortSignal | undefined } = {}) => {
    if (active) await unlessAborted(new Promise<void>((drained) => draining.push(drained)), signal);
  };
  return receive;
}
