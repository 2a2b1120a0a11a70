import type { CallbackResponse } from "../../protocol/outcomes.js";
import type { CallbackRequest } from "../../protocol/request.js";
import { checkOption } from "../../support/options.js";
import { ignore, type MaybePromise, unlessAborted } from "../../support/time.js";
import type { SignedCallback } from "./sign.js";

/** A `receive` function or a Fetch handler. Its argument suits both, so they need not be told apart. */
type Handler = (request: Request & CallbackRequest) => MaybePromise<Response | CallbackResponse>;

/** Where deliveries go: a `receive` function, a Fetch handler, or a URL. */
export type TestTarget = Handler | URL | string;

/** A receiver as Greatwait knows it. */
export interface Endpoint {
  url: URL;
  /** Called in place of the network, if set. */
  handler?: Handler | undefined;
  method: string;
  /** The longest wait for a whole answer. */
  timeoutMs: number;
}

const MAX_ANSWER_BYTES = 16_384;

/** Reads a receiver's URL, or throws `invalid_option`. The URL is never quoted, as it may hold a secret. */
export function readUrl(value: unknown, name: string): URL {
  const url = URL.canParse(String(value)) ? new URL(String(value)) : undefined;
  checkOption(url && /^https?:$/.test(url.protocol), name, "a URL that starts with http:// or https://");
  checkOption(!url.username && !url.password, name, "a URL without a user name or password");
  return url;
}

/** Reads an endpoint's method, in any letter case, or throws `invalid_option`. */
export function readMethod(value: unknown, name: string): string {
  const method = String(value).trim().toUpperCase();
  checkOption(method === "POST" || method === "PUT", name, "POST or PUT");
  return method;
}

/** Reads the start of a body. One that breaks off or stalls still leaves a status to act on. */
async function readStart(body: Response["body"], signal: AbortSignal): Promise<string> {
  const reader = body?.getReader();
  const bytes = new Uint8Array(MAX_ANSWER_BYTES);
  let size = 0;
  while (reader && size < bytes.length) {
    const chunk = await unlessAborted(reader.read(), signal).catch(ignore);
    if (!chunk || chunk.done) break;
    const part = chunk.value.subarray(0, bytes.length - size);
    bytes.set(part, size);
    size += part.length;
  }
  reader?.cancel().catch(ignore);
  return new TextDecoder().decode(bytes.subarray(0, size));
}

function asBothRequests(request: Request, rawBody: Uint8Array): Request & CallbackRequest {
  // Own and enumerable, so that they survive a wrapper's `{ ...request }`.
  for (const name of ["method", "headers"] as const) {
    Object.defineProperty(request, name, { value: request[name], enumerable: true });
  }
  return Object.assign(request, { rawBody: rawBody.slice() });
}

/** Sends one delivery and follows no redirect. Throws if no answer comes: a `TimeoutError` if none came in time. */
export async function transmit(
  { url, handler, method, timeoutMs }: Endpoint,
  { rawBody, headers }: SignedCallback,
  overrides?: RequestInit,
): Promise<CallbackResponse> {
  // Not AbortSignal.timeout: its timer would let the process exit while a handler hangs.
  const controller = new AbortController();
  const { signal } = controller;
  const timeOut = () => controller.abort(new DOMException(`No answer in ${timeoutMs} ms.`, "TimeoutError"));
  const timer = setTimeout(timeOut, timeoutMs);
  try {
    const init: RequestInit = { method, headers, body: rawBody, redirect: "manual", signal, ...overrides };
    const answering = handler
      ? handler(asBothRequests(new Request(url, init), rawBody))
      : // A new connection each time: a receiver may close one that it refused a delivery on.
        fetch(url, { ...init, headers: { connection: "close", ...init.headers } });
    const answer = await unlessAborted(Promise.resolve(answering), signal);
    checkOption(typeof answer?.status === "number", "The target's answer", "a Response, or a receiver's");
    return {
      status: answer.status,
      headers: Object.fromEntries(new Headers(answer.headers)),
      body: typeof answer.body === "string" ? answer.body : await readStart(answer.body, signal),
    };
  } finally {
    clearTimeout(timer);
  }
}
