import { accessTo } from "../claims/store-access.js";
import type { CallbackRequest } from "../protocol/request.js";
import type { RunContext } from "../run/run-delivery.js";
import { ignore } from "../support/time.js";
import type { InFlight } from "./in-flight.js";
import type { ReceiverSettings } from "./settings.js";

/** Starts the one context that travels the pipeline with a request. Work that outlasts the answer counts in `inFlight`. */
export function createContext(settings: ReceiverSettings, inFlight: InFlight): RunContext {
  return accessTo(settings, settings.onEvent, settings.storeTimeoutMs, (work) => {
    inFlight.add(1);
    work.catch(ignore).then(() => inFlight.add(-1));
  });
}

/** Asks the host to stay alive until all of a request's work has ended, and gives whether it may freeze instead. */
export function askHostToWait(request: CallbackRequest, inFlight: InFlight): boolean | undefined {
  try {
    if (request.waitUntil)
      Promise.resolve(request.waitUntil(inFlight.ended() as Promise<void>)).catch(ignore);
    return request.awaitDeferred;
  } catch {
    // Nothing will keep deferred work alive after the answer, so it must be awaited.
    return true;
  }
}
