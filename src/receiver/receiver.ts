import { type CallbackResponse, type Outcome, refuse, responseFor } from "../protocol/outcomes.js";
import type { CallbackRequest } from "../protocol/request.js";
import { emit } from "../support/events.js";
import { ignore, unlessAborted } from "../support/time.js";
import { askHostToWait, createContext } from "./context.js";
import { countInFlight } from "./in-flight.js";
import { handleRequest } from "./pipeline.js";
import { type CallbackReceiverOptions, receiverSettings } from "./settings.js";
import { createSlots } from "./slots.js";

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
  const takeSlot = createSlots(settings.concurrency, settings.maxWaitMs);
  const allWork = countInFlight();

  async function receive(request: CallbackRequest): Promise<CallbackResponse> {
    const startedAt = performance.now();
    const requestWork = countInFlight(allWork);
    const context = createContext(settings, requestWork);
    requestWork.add(1);
    // Asked for first, so that the result is recorded even if the caller hangs up mid-handler.
    context.awaitDeferred = askHostToWait(request, requestWork);

    let outcome: Outcome;
    try {
      outcome = await handleRequest(request, context, settings, takeSlot);
    } catch (error) {
      outcome = refuse("handler_failed", "The receiver failed.", error);
    }
    // Deferred work keeps its slot until it ends.
    if (outcome.code !== "deferred") context.releaseSlot?.();

    const response = responseFor(outcome.code);
    if (settings.onEvent)
      emit(context, outcome, { status: response.status, durationMs: performance.now() - startedAt });
    requestWork.add(-1);
    return response;
  }

  receive.drain = async ({ signal }: { signal?: AbortSignal | undefined } = {}) => {
    const ended = allWork.ended();
    if (!ended) return;
    // Retries in the background do not keep a process alive, unless someone is waiting for them.
    const keepAlive = setInterval(ignore, 60_000);
    await unlessAborted(ended, signal).finally(() => clearInterval(keepAlive));
  };
  return receive;
}
