import { type CallbackResponse, type Outcome, responseFor } from "../protocol/outcomes.js";
import type { CallbackRequest } from "../protocol/request.js";
import { emit, eventsFor } from "../support/events.js";
import { ignore, unlessAborted } from "../support/time.js";
import { createContext, type RequestContext } from "./context.js";
import { InFlight } from "./in-flight.js";
import { handleRequest } from "./pipeline.js";
import { type CallbackReceiverOptions, receiverSettings } from "./settings.js";
import { Slots } from "./slots.js";

const HOUR_MS = 3_600_000;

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
  const slots = new Slots(settings.concurrency);
  const allWork = new InFlight();

  async function receive(request: CallbackRequest): Promise<CallbackResponse> {
    const events = eventsFor(settings.onEvent);
    const startedAt = performance.now();
    const requestWork = new InFlight(allWork);
    requestWork.begin();

    let context: RequestContext | undefined;
    let outcome: Outcome;
    try {
      context = createContext(request, events, requestWork);
      outcome = await handleRequest(context, settings, slots);
    } catch (error) {
      outcome = { code: "handler_failed", message: "The receiver failed.", error };
    }
    // Deferred work keeps its slot until it ends.
    if (outcome.code !== "deferred") context?.releaseSlot();

    const response = responseFor(outcome.code);
    emit(events, outcome, { status: response.status, durationMs: performance.now() - startedAt });
    requestWork.end();
    return response;
  }

  receive.drain = async ({ signal }: { signal?: AbortSignal | undefined } = {}) => {
    if (allWork.isIdle) return;
    // Retries in the background do not keep a process alive, unless someone is waiting for them.
    const keepAlive = setInterval(ignore, HOUR_MS);
    await unlessAborted(allWork.ended(), signal).finally(() => clearInterval(keepAlive));
  };
  return receive;
}
