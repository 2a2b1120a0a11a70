import { bodyAlreadyRead, checkSize } from "../protocol/body.js";
import { waitUpTo, withTimeout } from "../support/time.js";
import { fieldOf, hasMethods } from "../support/values.js";
import { FOREGROUND } from "../support/waiting.js";
import { createCollector } from "./collector.js";
import { DISCARD_BYTES, DISCARD_MS, FIRST_CHUNK_MS } from "./patience.js";

/** The part of a Fetch `Request` that is used here. Azure's `HttpRequest` has it too. */
export interface FetchCallbackRequest {
  method: string;
  headers: { get(name: string): string | null };
  body: { getReader(): ChunkReader } | null;
  bodyUsed: boolean;
}

interface ChunkReader {
  read(): Promise<{ done: boolean; value?: Uint8Array | undefined }>;
}

/** Whether a value is a `Request`. Not by `instanceof`, since many frameworks have a class of their own. */
export const isFetchRequest = (value: unknown): value is FetchCallbackRequest =>
  hasMethods(value, "arrayBuffer") && hasMethods(fieldOf(value, "headers"), "get");

/** The body of one request. */
export interface WebBody {
  /** Gives the exact bytes, or throws as soon as they pass the limit. */
  read(limit: number): Promise<Uint8Array>;
  /**
   * Throws away a bounded amount of what is unread, since many servers reset a connection that they answer
   * over unread bytes. Gives whether the body is now over. Never rejects.
   */
  discardRest(): Promise<boolean>;
}

/** A request, or just the stream of one. */
type BodyHolder = Pick<FetchCallbackRequest, "body"> & Partial<FetchCallbackRequest>;

/**
 * Opens a request's body. The stream is never cancelled: some frameworks then destroy the connection before
 * the answer, and h3 1 throws where nothing can catch it.
 */
export function openWebBody(request: BodyHolder): WebBody {
  const header = (name: string) => request.headers?.get(name);
  const declaredSize = Number(header("content-length"));
  let used = request.bodyUsed;
  let reader: ChunkReader | undefined;
  try {
    if (!used) reader = request.body?.getReader();
  } catch {
    // The stream is locked, or a framework could not make one.
    used = true;
  }

  /** The next chunk, or `undefined` at the end. The reader is let go when its stream ends or fails. */
  async function nextChunk(): Promise<Uint8Array | undefined> {
    try {
      const chunk = await reader?.read();
      if (chunk?.done) reader = undefined;
      return chunk?.value;
    } catch (error) {
      reader = undefined;
      throw error;
    }
  }

  /**
   * Where a parser has used up the Node stream behind a `Request`, frameworks give a stream that is empty,
   * stays silent, or fails with no reason: a socket's error has a code, and a framework's limit a status.
   */
  async function firstChunkOfDeclaredBody(): Promise<Uint8Array> {
    try {
      const chunk = await withTimeout(FIRST_CHUNK_MS, nextChunk(), FOREGROUND, bodyAlreadyRead);
      if (chunk) return chunk;
    } catch (error) {
      if (fieldOf(error, "code") ?? fieldOf(error, "status")) throw error;
    }
    throw bodyAlreadyRead();
  }

  async function discardChunks(): Promise<void> {
    // The end of the stream, or a chunk that is not bytes, makes the count NaN and so stops the loop.
    for (let discarded = 0; discarded < DISCARD_BYTES; )
      discarded += (await nextChunk())?.byteLength as number;
  }

  return {
    async read(limit) {
      if (used) throw bodyAlreadyRead();
      checkSize(declaredSize, limit);
      const collector = createCollector(limit);
      if (declaredSize > 0 || header("transfer-encoding")) collector.add(await firstChunkOfDeclaredBody());
      for (let chunk = await nextChunk(); chunk !== undefined; chunk = await nextChunk())
        collector.add(chunk);

      // Some frameworks serialize a parser's result again, which shows in the length.
      const bytes = collector.bytes();
      if (declaredSize > 0 && bytes.length !== declaredSize && !header("content-encoding"))
        throw bodyAlreadyRead();
      return bytes;
    },

    async discardRest() {
      if (declaredSize > DISCARD_BYTES) return false;
      if (reader) await waitUpTo(DISCARD_MS, discardChunks());
      return !reader;
    },
  };
}
