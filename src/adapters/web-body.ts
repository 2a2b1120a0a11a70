import { bodyAlreadyRead } from "../protocol/body.js";
import { ignore, waitUpTo } from "../support/time.js";
import { collector, DISCARD_BYTES, DISCARD_MS } from "./collector.js";

/** A source of chunks, in the shape of a web stream's reader. */
interface Reader {
  read(): Promise<{ done?: boolean | undefined; value?: unknown }>;
  cancel(): Promise<unknown>;
}

async function discard(reader: Reader | undefined): Promise<void> {
  for (let left = DISCARD_BYTES; left > 0; ) {
    left -= ((await reader?.read())?.value as Uint8Array | undefined)?.length ?? left;
  }
}

/**
 * Pulls chunks to their end. After a refusal it cancels the rest, but never waits for that.
 * With `linger`, it first throws a bounded amount away, so that the sender can finish and read the answer.
 */
export async function readChunks(
  reader: Reader | undefined,
  limit: number,
  contentLength?: unknown,
  linger?: boolean,
): Promise<Uint8Array> {
  let body: Uint8Array = new Uint8Array();
  try {
    const collect = collector(limit, contentLength);
    for (;;) {
      const chunk = await reader?.read();
      if (!chunk || chunk.done) return body;
      body = collect(chunk.value);
    }
  } catch (error) {
    if (linger) await waitUpTo(DISCARD_MS, discard(reader));
    reader?.cancel().catch(ignore);
    throw error;
  }
}

/** Reads a Fetch request's body up to the limit. */
export function readRequest(
  request: { body: ReadableStream | null; bodyUsed?: boolean; headers?: Headers },
  limit: number,
  linger?: boolean,
): Promise<Uint8Array> {
  if (request.bodyUsed || request.body?.locked) throw bodyAlreadyRead();
  return readChunks(request.body?.getReader(), limit, request.headers?.get("content-length"), linger);
}
