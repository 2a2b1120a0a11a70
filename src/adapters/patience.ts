// How long the adapters wait for a body, and how much of a refused one they throw away.

/** The most of a refused body that is read and thrown away, so that its sender gets the answer. */
export const DISCARD_BYTES = 8 * 1024 * 1024;

/** The longest wait for those bytes. */
export const DISCARD_MS = 2000;

/** How long a stream may stay silent from the start before it is taken for one that a parser used up. */
export const FIRST_CHUNK_MS = 5000;
