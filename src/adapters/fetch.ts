import type { CallbackResponse } from "../protocol/outcomes.js";
import type { CallbackReceive } from "../receiver/receiver.js";
import { neverRejecting, wrongArgument } from "./answer.js";
import { type CallbackHostOptions, createHostLookup } from "./host.js";
import { type FetchCallbackRequest, isFetchRequest, openWebBody } from "./web-body.js";

/** Options of `createFetchCallbackHandler`. */
export type FetchCallbackHandlerOptions = CallbackHostOptions;

const toResponse = ({ status, headers, body }: CallbackResponse) => new Response(body, { status, headers });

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
    if (!isFetchRequest(request)) {
      return toResponse(
        await answer(wrongArgument("the Request itself, such as event.request or c.req.raw")),
      );
    }
    const body = openWebBody(request);
    const response = await answer({
      method: request.method,
      headers: request.headers,
      rawBody: body.read,
      ...lookUpHost(context, environment),
    });
    if (await body.discardRest()) return toResponse(response);
    // The sender is still going. Some frameworks would buffer all of it unless the connection ends.
    return toResponse({ ...response, headers: { ...response.headers, connection: "close" } });
  };
}
