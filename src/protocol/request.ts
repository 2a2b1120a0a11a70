import type { CallbackRawBody } from "./body.js";
import type { CallbackHeaders } from "./headers.js";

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

/** Whether Greatwait could have sent a request with this method. */
export const isCallbackMethod = (method: string | undefined): boolean =>
  /^(POST|PUT)$/i.test(method ?? "POST");
