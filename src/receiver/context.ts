import type { CallbackRequest } from "../protocol/request.js";
import type { RunContext } from "../run/run-delivery.js";
import type { Events } from "../support/events.js";
import { ignore } from "../support/time.js";
import type { InFlight } from "./in-flight.js";

/** What travels the pipeline with one request. */
export interface RequestContext extends RunContext {
  request: CallbackRequest;
}

/** Starts a request's context, and asks the host to stay alive until all of its work has ended. */
export function createContext(request: CallbackRequest, events: Events, inFlight: InFlight): RequestContext {
  let awaitDeferred = Boolean(request.awaitDeferred);
  try {
    // Asked for first, so that the result is recorded even if the caller hangs up mid-handler.
    if (request.waitUntil)
      Promise.resolve(request.waitUntil(inFlight.ended() as Promise<void>)).catch(ignore);
  } catch {
    // Nothing will keep deferred work alive after the answer.
    awaitDeferred = true;
  }

  function inBackground(work: Promise<void>): void {
    inFlight.add(1);
    work.catch(ignore).then(() => inFlight.add(-1));
  }
  return { request, events, awaitDeferred, inBackground, releaseSlot: ignore };
}
