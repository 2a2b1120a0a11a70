import { checkSize, exactBytes } from "../protocol/body.js";

/** The most of a refused body that is read and thrown away, so that its sender gets the answer. */
export const DISCARD_BYTES = 2 ** 23;
/** The longest wait for those bytes. */
export const DISCARD_MS = 2000;

/** Adds a chunk and gives all the bytes so far. Throws if the chunk is not bytes, or would pass the limit. */
type Collect = (chunk: unknown) => Uint8Array;

/**
 * Gathers a body in one buffer, so that tiny chunks cost no more memory than large ones.
 * Throws at once if the declared `Content-Length` is past the limit.
 */
export function collector(limit: number, contentLength?: unknown): Collect {
  checkSize(Number(contentLength), limit);
  let buffer = new Uint8Array();
  let size = 0;
  return (chunk) => {
    const bytes = exactBytes(chunk);
    const start = size;
    size += bytes.length;
    checkSize(size, limit);
    if (size > buffer.length) {
      const grown = new Uint8Array(Math.min(size + start, limit));
      grown.set(buffer);
      buffer = grown;
    }
    buffer.set(bytes, start);
    return buffer.subarray(0, size);
  };
}
