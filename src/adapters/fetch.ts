import type { CallbackReceive } from "../receiver/receiver.js";
import { NOT_A_REQUEST, neverRejecting } from "./answer.js";
import { type CallbackHostOptions, createHostLookup } from "./host.js";
import { type FetchCallbackRequest, isFetchRequest, openWebBody } from "./web-body.js";

/** Options of `createFetchCallbackHandler`. */
export type FetchCallbackHandlerOptions = CallbackHostOptions;

/**
 * Mounts a receiver wherever a `Request` becomes a `Response`: Workers, Deno, Bun, Hono, Next.js and the
 * like. A host's context may follow as the second or third argument, for its `waitUntil`. Never rejects.
 *
 * @example
 * export default { fetch: createFetchCallbackHandler(receive) };
 */
export function createFetchCallbackHandler(
  receive: CallbackReceive,
  options?: FetchCallbackHandlerOptions,
): (request: FetchCallbackRequest, environment?: unknown, context?: unknown) => Promise<Response> {
  const answer = neverRejecting(receive);
  const lookUpHost = createHostLookup(options);

  return async (request, environment, context) => {
    const requestBody = isFetchRequest(request) && openWebBody(request);
    const { status, headers, body } = await answer(
      requestBody
        ? {
            method: request.method,
            headers: request.headers,
            rawBody: requestBody.read,
            ...lookUpHost(context, environment),
          }
        : NOT_A_REQUEST,
    );
    // Some frameworks would buffer all that a sender goes on sending, unless the connection ends.
    const isStillSending = requestBody && !(await requestBody.discardRest());
    return new Response(body, {
      status,
      headers: isStillSending ? { ...headers, connection: "close" } : headers,
    });
  };
}
