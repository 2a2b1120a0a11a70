import { bodyAlreadyRead, bodyError, MAX_BODY_BYTES } from "../protocol/body.js";
import { checkNumbers } from "../support/options.js";
import { fieldOf, hasMethods } from "../support/values.js";
import { createCollector } from "./collector.js";
import { type NodeCallbackRequest, readNodeRequest } from "./node-body.js";
import { type FetchCallbackRequest, isFetchRequest, openWebBody, type WebBody } from "./web-body.js";

/** What `readExactCallbackBody` can read. */
export type CallbackBodySource =
  NodeCallbackRequest | FetchCallbackRequest | ReadableStream<Uint8Array> | AsyncIterable<Uint8Array>;

// By method, not by field, or a parsed body with a field named `resume` would pass for a stream.
const isWebStream = (value: unknown): value is ReadableStream<Uint8Array> => hasMethods(value, "getReader");
const isNodeStream = (value: unknown): value is NodeCallbackRequest => hasMethods(value, "resume");
const isAsyncIterable = (value: unknown): value is AsyncIterable<unknown> =>
  typeof fieldOf(value, Symbol.asyncIterator) === "function";

const readWebBody = (body: WebBody, limit: number) => body.read(limit).finally(body.discardRest);

async function read(source: unknown, limit: number): Promise<Uint8Array> {
  if (isFetchRequest(source)) return readWebBody(openWebBody(source), limit);
  if (isWebStream(source)) return readWebBody(openWebBody({ body: source }), limit);
  if (isNodeStream(source)) return readNodeRequest(source, limit);
  if (!isAsyncIterable(source)) throw bodyAlreadyRead();

  const collector = createCollector(limit);
  for await (const chunk of source) collector.add(chunk);
  return collector.bytes();
}

/**
 * Reads a body's exact bytes, stopping at `maxBodyBytes` (default 69,632). Throws a `CallbackError`:
 * `body_too_large`, `body_already_read` or `body_incomplete`.
 *
 * @example
 * const rawBody = await readExactCallbackBody(request);
 */
export async function readExactCallbackBody(
  source: CallbackBodySource,
  { maxBodyBytes = MAX_BODY_BYTES }: { maxBodyBytes?: number | undefined } = {},
): Promise<Uint8Array> {
  checkNumbers({ maxBodyBytes });
  try {
    return await read(source, maxBodyBytes);
  } catch (cause) {
    throw bodyError(cause);
  }
}
