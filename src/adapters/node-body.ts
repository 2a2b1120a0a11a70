import { bodyAlreadyRead, bodyError, checkSize, exactBytes } from "../protocol/body.js";
import { collector } from "./collector.js";

/** The part of a `node:http`, `node:http2` or Express request that is used here. */
export interface NodeCallbackRequest {
  method?: string | undefined;
  headers: Readonly<Record<string, string | string[] | undefined>>;
  /** Where Firebase, Cloud Functions and Nest keep the bytes of a body that they parsed. */
  rawBody?: unknown;
  /** Where `express.raw()` leaves the bytes. */
  body?: unknown;
  httpVersionMajor?: number;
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

/**
 * Reads a Node request up to the limit. It uses events, since leaving an async iterator early would
 * destroy the request before the 413 could be sent.
 */
export function readNodeRequest(
  request: NodeCallbackRequest,
  limit: number,
): Uint8Array | Promise<Uint8Array> {
  const kept = [request.rawBody, request.body].find(ArrayBuffer.isView);
  if (kept) {
    checkSize(kept.byteLength, limit);
    return exactBytes(kept);
  }
  if (request.readableDidRead || request.readableEnded) throw bodyAlreadyRead();
  if (request.destroyed || request.aborted) throw bodyError();
  const collect = collector(limit, request.headers?.["content-length"]);

  return new Promise((resolve, reject) => {
    let body: Uint8Array = new Uint8Array();
    let ended = false;
    const onData = (chunk: unknown) => {
      try {
        body = collect(chunk);
      } catch (error) {
        request.off("data", onData);
        request.pause();
        reject(error);
      }
    };
    const onBreak = (cause: unknown) => ended || reject(bodyError(cause));
    request.on("data", onData);
    request.on("error", onBreak);
    request.on("close", onBreak);
    request.on("end", () => {
      // An HTTP/2 request also ends when its stream is reset.
      if (request.aborted) return onBreak(undefined);
      ended = true;
      return resolve(body);
    });
    request.resume();
  });
}
