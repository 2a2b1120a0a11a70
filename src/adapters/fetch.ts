import type { CallbackReceive } from "../receiver/receiver.js";
import type { CallbackRequest } from "../receiver/verifier.js";
import { checkFunctions } from "../support/options.js";
import { neverRejecting } from "./answer.js";
import { readRequest } from "./web-body.js";

/** Options of `createFetchCallbackHandler`. */
export interface FetchCallbackHandlerOptions {
  /** The host's way to stay alive after the answer, such as Next's `after`. A Worker's is found unasked. */
  waitUntil?: CallbackRequest["waitUntil"];
}

function waitUntilOf(context: unknown): CallbackRequest["waitUntil"] {
  const host = context as FetchCallbackHandlerOptions | undefined;
  return typeof host?.waitUntil === "function" ? host.waitUntil.bind(host) : undefined;
}

/**
 * Mounts a receiver wherever a `Request` becomes a `Response`: Workers, Deno, Bun, Hono, Next.js.
 * If the host's context is passed as the second or third argument, its `waitUntil` is used.
 *
 * @example
 * export default { fetch: createFetchCallbackHandler(receive) };
 */
export function createFetchCallbackHandler(
  receive: CallbackReceive,
  { waitUntil }: FetchCallbackHandlerOptions = {},
): (request: Request, environment?: unknown, context?: unknown) => Promise<Response> {
  const answer = neverRejecting(receive);
  if (waitUntil !== undefined) checkFunctions({ waitUntil });
  return async (request, environment, context) => {
    const hostWaitUntil = waitUntilOf(context) ?? waitUntilOf(environment);
    // workerd resets a connection that it answers over an unread body; Hono's Node server does if it is chunked.
    const linger = !!hostWaitUntil || request.headers.has("transfer-encoding");
    const { status, headers, body } = await answer({
      method: request.method,
      headers: request.headers,
      rawBody: (limit) => readRequest(request, limit, linger),
      waitUntil: waitUntil ?? hostWaitUntil,
    });
    return new Response(body, { status, headers });
  };
}
