import { bodyAlreadyRead } from "../body.js";
import { ignore } from "../time.js";
import { type Collect, collector } from "./collector.js";

/** A source of chunks, in the shape of a web stream's reader. */
interface Reader {
  read(): Promise<{ done?: boolean | undefined; value?: unknown }>;
  cancel(): Promise<unknown>;
}

/** Pulls chunks to their end. After a refusal it cancels the rest, but never waits for that. */
export async function readChunks(reader: Reader | undefined, collect: Collect): Promise<Uint8Array> {
  let body: Uint8Array = new Uint8Array();
  try {
    for (;;) {
      const chunk = await reader?.read();
      if (!chunk || chunk.done) return body;
      body = collect(chunk.value);
    }
  } catch (error) {
    reader?.cancel().catch(ignore);
    throw error;
  }
}

/** Reads a Fetch request's body up to the limit. */
export function readRequest(
  request: { body: ReadableStream | null; bodyUsed?: boolean; headers?: Headers },
  limit: number,
): Promise<Uint8Array> {
  if (request.bodyUsed || request.body?.locked) throw bodyAlreadyRead();
  const collect = collector(limit, request.headers?.get("content-length"));
  return readChunks(request.body?.getReader(), collect);
}
