import { bodyAlreadyRead, bodyError, checkSize, exactBytes } from "../protocol/body.js";
import { withTimeout } from "../support/time.js";
import { FOREGROUND } from "../support/waiting.js";
import { createCollector } from "./collector.js";
import { FIRST_CHUNK_MS } from "./patience.js";

/** The part of a `node:http`, `node:http2` or Express request that is used here. */
export interface NodeCallbackRequest {
  method?: string | undefined;
  headers: Readonly<Record<string, string | string[] | undefined>>;
  /** Where Firebase, Cloud Functions and Nest keep the bytes of a body that they parsed. */
  rawBody?: unknown;
  /** Where `express.raw()` leaves the bytes. */
  body?: unknown;
  complete?: boolean;
  aborted?: boolean;
  destroyed?: boolean;
  readableDidRead?: boolean;
  readableEnded?: boolean;
  on(event: string, listener: (value: unknown) => void): unknown;
  off(event: string, listener: (value: unknown) => void): unknown;
  pause(): unknown;
  resume(): unknown;
}

/** Uses events, since leaving an async iterator early would destroy the request before the 413 is sent. */
function collectEvents(request: NodeCallbackRequest, limit: number): Promise<Uint8Array> {
  const collector = createCollector(limit);
  return new Promise((resolve, reject) => {
    let ended = false;
    const onData = (chunk: unknown) => {
      try {
        collector.add(chunk);
      } catch (error) {
        request.off("data", onData);
        request.pause();
        reject(error);
      }
    };
    const onBreak = (cause?: unknown) => {
      if (!ended) reject(bodyError(cause));
    };
    // A replay comes from memory and cannot break, but the request behind it may close at any time.
    if (!isReplayed(request)) {
      request.on("error", onBreak);
      request.on("close", onBreak);
    }
    request.on("data", onData);
    request.on("end", () => {
      // An HTTP/2 request also ends when its stream is reset.
      if (request.aborted) onBreak();
      else resolve(collector.bytes());
      ended = true;
    });
    request.resume();
  });
}

/** Vercel's helpers read the body first, then replace `read` and `on` with those of a copy. */
const isReplayed = (request: NodeCallbackRequest): boolean =>
  Boolean(request.readableEnded) && Object.hasOwn(request, "read");

function keptBytes(kept: ArrayBufferView, limit: number): Uint8Array {
  checkSize(kept.byteLength, limit);
  return exactBytes(kept);
}

/** Reads a Node request up to the limit, from its stream or from where a host kept its bytes. */
export async function readNodeRequest(request: NodeCallbackRequest, limit: number): Promise<Uint8Array> {
  if (ArrayBuffer.isView(request.rawBody)) return keptBytes(request.rawBody, limit);
  // Before `body` is touched: on Vercel that parses JSON which is not yet verified.
  if (isReplayed(request)) {
    // The copy stays silent if something else has read it.
    return withTimeout(FIRST_CHUNK_MS, collectEvents(request, limit), FOREGROUND, bodyAlreadyRead);
  }
  if (ArrayBuffer.isView(request.body)) return keptBytes(request.body, limit);

  if (request.readableDidRead || request.readableEnded) throw bodyAlreadyRead();
  if (request.destroyed || request.aborted) throw bodyError();
  checkSize(Number(request.headers?.["content-length"]), limit);
  return collectEvents(request, limit);
}
