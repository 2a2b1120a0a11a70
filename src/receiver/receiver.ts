import { type CallbackResponse, type Outcome, responseFor } from "../protocol/outcomes.js";
import type { CallbackRequest } from "../protocol/request.js";
import { Events } from "../support/events.js";
import { RequestContext } from "./context.js";
import { InFlight } from "./in-flight.js";
import { Lifetime } from "./lifetime.js";
import { handleRequest } from "./pipeline.js";
import { type CallbackReceiverOptions, receiverSettings } from "./settings.js";
import { Slots } from "./slots.js";

/** What the adapters need: a receiver, or any function that wraps one. */
export type CallbackReceive = (request: CallbackRequest) => Promise<CallbackResponse>;

/** Turns a request into the answer for Greatwait. Never rejects. */
export interface CallbackReceiver extends CallbackReceive {
  /**
   * Resolves once waiting, running and deferred work has ended and been recorded. Rejects with the reason if
   * `signal` aborts first.
   */
  drain(options?: { signal?: AbortSignal | undefined }): Promise<void>;
}

/**
 * Makes the function that verifies a callback, runs `handler` once for each run, and gives the answer.
 * Mount it with one of the adapters. Its steps are in `pipeline.ts`.
 *
 * @example
 * const receive = createCallbackReceiver({ occurrences, replay, resolveKey, handler: (d) => work(d.data) });
 */
export function createCallbackReceiver<Data = unknown>(
  options: CallbackReceiverOptions<Data>,
): CallbackReceiver {
  const settings = receiverSettings((options ?? {}) as CallbackReceiverOptions);
  const inFlight = new InFlight();
  const slots = new Slots(settings.concurrency);

  async function receive(request: CallbackRequest): Promise<CallbackResponse> {
    const startedAt = performance.now();
    const events = new Events(settings.onEvent);
    const lifetime = new Lifetime(inFlight);
    lifetime.begin();

    let context: RequestContext | undefined;
    let outcome: Outcome;
    try {
      context = new RequestContext(request, events, lifetime, slots);
      outcome = await handleRequest(context, settings);
    } catch (error) {
      outcome = { code: "handler_failed", message: "The receiver failed.", error };
    }
    // Deferred work keeps its slot until it ends.
    if (outcome.code !== "deferred") context?.onWorkEnded();

    const response = responseFor(outcome.code);
    if (settings.onEvent)
      events.emit({ ...outcome, status: response.status, durationMs: performance.now() - startedAt });
    lifetime.end();
    return response;
  }

  receive.drain = ({ signal }: { signal?: AbortSignal | undefined } = {}) => inFlight.drain(signal);
  return receive;
}
