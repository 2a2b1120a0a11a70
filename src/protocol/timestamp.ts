/** How far a timestamp may be from the clock, past or future. */
export const TOLERANCE_MS = 300_000;

/** How long one signed delivery can stay fresh, and so how long its id must be remembered. */
export const REPLAY_WINDOW_MS = 2 * TOLERANCE_MS;

const UNIX = /^\d{1,13}$/;
const RFC_3339 = /^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d+)?(Z|[+-]\d\d:\d\d)$/i;

/** Reads an RFC 3339 instant as milliseconds; else `NaN`. */
export const parseRfc3339 = (text: string): number => (RFC_3339.test(text) ? Date.parse(text) : NaN);

/** Reads Unix seconds, 13-digit milliseconds or an RFC 3339 instant as milliseconds; else `NaN`. */
export function parseInstant(text: string): number {
  return UNIX.test(text) ? Number(text) * (text.length === 13 ? 1 : 1000) : parseRfc3339(text);
}
