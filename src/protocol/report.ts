import type { CallbackCompletionTarget } from "./envelope.js";

/** How deferred work ended. */
export type CallbackCompletionStatus = "succeeded" | "failed";

const LOOPBACK = /^(localhost|127(\.\d+){3}|\[::1\])$/;

/** Whether a URL's host is this machine. */
export const isLoopback = (url: URL): boolean => LOOPBACK.test(url.hostname);

/** Whether a value has a token that fits a header, and a URL that keeps the token off the open network. */
export function isCompletionTarget(value: unknown): value is CallbackCompletionTarget {
  try {
    const { token, url } = value as CallbackCompletionTarget;
    const target = new URL(url);
    const safe = target.protocol === "https:" || (target.protocol === "http:" && isLoopback(target));
    return safe && typeof token === "string" && /^[!-~]+$/.test(token);
  } catch {
    return false;
  }
}

/** Whether a report that got this status may land later. 404 and 409 too: it can arrive before its 202. */
export const isRetryable = (status: number): boolean =>
  status >= 500 || [404, 408, 409, 429].includes(status);

/** The body of a completion report. */
export const reportBody = (status: CallbackCompletionStatus): string => `{"status":"${status}"}`;
