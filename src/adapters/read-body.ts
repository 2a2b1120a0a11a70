import { bodyAlreadyRead, bodyError, MAX_BODY_BYTES } from "../protocol/body.js";
import { checkNumbers } from "../support/options.js";
import { type NodeCallbackRequest, readNodeRequest } from "./node-body.js";
import { readChunks, readRequest } from "./web-body.js";

/** What `readExactCallbackBody` can read. */
export type CallbackBodySource =
  NodeCallbackRequest | Request | ReadableStream<Uint8Array> | AsyncIterable<Uint8Array>;

// By method, not by field, or a parsed body with a field named `resume` would pass for a stream.
const hasMethod = <T>(source: unknown, name: keyof T): source is T =>
  typeof Object(source)[name] === "function";

function read(source: unknown, limit: number): Uint8Array | Promise<Uint8Array> {
  if (hasMethod<ReadableStream>(source, "getReader")) return readRequest({ body: source }, limit);
  if (hasMethod<NodeCallbackRequest>(source, "resume")) return readNodeRequest(source, limit);
  if (hasMethod<Request>(source, "clone")) return readRequest(source, limit);
  if (!hasMethod<AsyncIterable<unknown>>(source, Symbol.asyncIterator)) throw bodyAlreadyRead();
  const chunks = source[Symbol.asyncIterator]();
  return readChunks({ read: () => chunks.next(), cancel: async () => chunks.return?.() }, limit);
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
