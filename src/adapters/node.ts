import type { CallbackReceive } from "../receiver/receiver.js";
import { neverRejecting } from "./answer.js";
import { type CallbackHostOptions, createHostLookup } from "./host.js";
import { type NodeCallbackRequest, readNodeRequest } from "./node-body.js";
import { DISCARD_BYTES, DISCARD_MS } from "./patience.js";

/** The part of a `node:http`, `node:http2` or Express response that is used here. */
export interface NodeCallbackResponse {
  statusCode: number;
  /** The HTTP/2 stream, where there is one. */
  stream?: { close(): void };
  setHeader(name: string, value: string): unknown;
  write(chunk: Uint8Array): unknown;
  end(body: string): unknown;
  on(event: string, listener: () => void): unknown;
}

/**
 * Answers a client that is still sending. Closing over unread bytes resets the connection and can
 * destroy the answer, so a bounded amount is thrown away first.
 */
function answerEarly(request: NodeCallbackRequest, response: NodeCallbackResponse, body: string): void {
  const bytes = new TextEncoder().encode(body);
  response.setHeader("content-length", String(bytes.length));
  if (!response.stream) response.setHeader("connection", "close");
  response.write(bytes);
  // HTTP/2 can end the answer at once; in HTTP/1 that would close the connection.
  if (response.stream) response.end("");

  const close = () => {
    clearTimeout(timer);
    if (response.stream) response.stream.close();
    else response.end("");
  };
  const timer = setTimeout(close, DISCARD_MS);
  let discarded = 0;
  request.on("data", (chunk) => {
    discarded += (chunk as Uint8Array).length;
    if (discarded > DISCARD_BYTES) request.pause();
  });
  request.on("end", close);
  response.on("close", () => clearTimeout(timer));
  request.resume();
}

/**
 * Mounts a receiver in `node:http`, `node:http2` or Express, before any body parser. Never rejects.
 *
 * @example
 * app.post("/callbacks", createNodeCallbackMiddleware(receive));
 */
export function createNodeCallbackMiddleware(
  receive: CallbackReceive,
  options?: CallbackHostOptions,
): (request: NodeCallbackRequest, response: NodeCallbackResponse) => Promise<void> {
  const answer = neverRejecting(receive);
  const lookUpHost = createHostLookup(options);

  return async (request, response) => {
    const { status, headers, body } = await answer({
      method: request.method,
      headers: request.headers,
      rawBody: (limit) => readNodeRequest(request, limit),
      ...lookUpHost(),
    });
    try {
      response.statusCode = status;
      for (const [name, value] of Object.entries(headers)) response.setHeader(name, value);
      const stillSending = request.complete === false && !request.readableEnded && !request.destroyed;
      if (stillSending) answerEarly(request, response, body);
      else response.end(body);
    } catch {
      // Something else answered first, such as a timeout middleware. The result is already recorded.
    }
  };
}
