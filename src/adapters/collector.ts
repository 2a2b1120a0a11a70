import { checkSize, exactBytes } from "../protocol/body.js";

/** Gathers a body's chunks. */
export interface Collector {
  /** Throws if the chunk is not bytes, or takes the body past the limit. */
  add(chunk: unknown): void;
  /** All the bytes so far. */
  bytes(): Uint8Array;
}

/** Gathers a body in one buffer, so that tiny chunks cost no more memory than large ones. */
export function createCollector(limit: number): Collector {
  let buffer = new Uint8Array();
  let size = 0;
  return {
    add(chunk) {
      const bytes = exactBytes(chunk);
      const newSize = size + bytes.length;
      checkSize(newSize, limit);
      if (newSize > buffer.length) {
        // A body of one chunk fits exactly. After that the buffer at least doubles.
        const grown = new Uint8Array(Math.min(newSize + size, limit));
        grown.set(buffer);
        buffer = grown;
      }
      buffer.set(bytes, size);
      size = newSize;
    },
    bytes: () => buffer.subarray(0, size),
  };
}
