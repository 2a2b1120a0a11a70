import { bodyAlreadyRead, checkSize } from "../protocol/body.js";
import { ignore } from "../support/time.js";
import { fieldOf, hasMethods } from "../support/values.js";
import { createCollector } from "./collector.js";
import { DISCARD_BYTES, DISCARD_SECONDS, FIRST_CHUNK_SECONDS, waitSeconds } from "./patience.js";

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

/** Whether a stream failed for a reason of its own: a socket's error has a code, a framework's limit a status. */
const hasReason = (error: unknown): boolean => Boolean(fieldOf(error, "code") ?? fieldOf(error, "status"));

/** A request, or just the stream of one. */
type BodyHolder = Pick<FetchCallbackRequest, "body"> & Partial<FetchCallbackRequest>;

function takeReader(request: BodyHolder): { reader?: ChunkReader | undefined; used?: boolean } {
  try {
    return request.bodyUsed ? { used: true } : { reader: request.body?.getReader() };
  } catch {
    // The stream is locked, or a framework could not make one.
    return { used: true };
  }
}

/**
 * Opens a request's body. The stream is never cancelled: some frameworks then destroy the connection before
 * the answer, and h3 1 throws where nothing can catch it.
 */
export function openWebBody(request: BodyHolder): WebBody {
  const { headers } = request;
  const { reader, used } = takeReader(request);
  const declaredSize = Number(headers?.get("content-length") ?? NaN);
  const hasBody = declaredSize > 0 || Boolean(headers?.get("transfer-encoding"));
  let over = !reader;

  /** The next chunk, or `undefined` at the end. */
  async function nextChunk(): Promise<Uint8Array | undefined> {
    try {
      const chunk = await reader?.read();
      over ||= Boolean(chunk?.done);
      return chunk?.value;
    } catch (error) {
      over = true;
      throw error;
    }
  }

  /**
   * Where a parser has used up the Node stream behind a `Request`, frameworks give a stream that is empty,
   * fails with no reason, or stays silent.
   */
  async function firstChunk(): Promise<Uint8Array | undefined> {
    if (!hasBody) return nextChunk();
    const chunk = await waitSeconds(FIRST_CHUNK_SECONDS, nextChunk()).catch((error) => {
      if (hasReason(error)) throw error;
    });
    if (!chunk) throw bodyAlreadyRead();
    return chunk;
  }

  async function discardChunks(): Promise<void> {
    let discarded = 0;
    while (discarded < DISCARD_BYTES) {
      const chunk = await nextChunk();
      if (!ArrayBuffer.isView(chunk)) return;
      discarded += chunk.byteLength;
    }
  }

  return {
    async read(limit) {
      if (used) throw bodyAlreadyRead();
      checkSize(declaredSize, limit);
      const collector = createCollector(limit);
      for (let chunk = await firstChunk(); chunk !== undefined; chunk = await nextChunk()) {
        collector.add(chunk);
      }

      // Some frameworks serialize a parser's result again, which shows in the length.
      const bytes = collector.bytes();
      if (declaredSize > 0 && bytes.length !== declaredSize && !headers?.get("content-encoding")) {
        throw bodyAlreadyRead();
      }
      return bytes;
    },

    async discardRest() {
      if (declaredSize > DISCARD_BYTES) return false;
      if (!over) await waitSeconds(DISCARD_SECONDS, discardChunks()).catch(ignore);
      return over;
    },
  };
}
