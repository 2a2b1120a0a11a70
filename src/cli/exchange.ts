import type { CallbackResponse } from "../protocol/outcomes.js";
import { nameOf } from "../support/errors.js";
import { sleep } from "../support/time.js";
import { fieldOf, messageOf } from "../support/values.js";
import {
  randomId,
  type SignCallbackOptions,
  type SignedCallback,
  signCallback,
} from "../testing/sender/sign.js";
import { type Endpoint, transmit } from "../testing/sender/transport.js";

/** An answer, or why there was none. */
export type Exchange =
  | { answer: CallbackResponse; fault?: undefined }
  | { answer?: undefined; fault: string; kind: "unreachable" | "timeout" | "broken" };

/** Signs an envelope whose `data` is exactly this JSON text. `edit` may rewrite the rest of the envelope first. */
export async function signWithData(
  options: SignCallbackOptions & { occurrenceId: string },
  json: string,
  edit = (envelope: string) => envelope,
): Promise<SignedCallback> {
  const marker = randomId("data");
  const draft = await signCallback({ ...options, data: marker });
  const rawBody = edit(new TextDecoder().decode(draft.rawBody)).replace(`"${marker}"`, () => json);
  return signCallback({ ...options, rawBody });
}

// Faults that show a connection was made: it was then closed, or what came back was not HTTP.
const BROKE_OFF = /^(UND_ERR_SOCKET|ECONNRESET|EPIPE|HPE_)/;

/** Sends one delivery, and puts a failure into words. */
export async function exchange(
  endpoint: Endpoint,
  signed: SignedCallback,
  overrides?: RequestInit,
): Promise<Exchange> {
  try {
    return { answer: await transmit(endpoint, signed, overrides) };
  } catch (error) {
    const name = nameOf(error);
    if (name === "TimeoutError")
      return { fault: `timed out after ${endpoint.timeoutMs / 1000} s`, kind: "timeout" };
    if (BROKE_OFF.test(name)) return { fault: `the connection broke off: ${name}`, kind: "broken" };
    const blocked = messageOf(fieldOf(error, "cause")) === "bad port";
    return { fault: blocked ? "Node's fetch blocks this port" : name, kind: "unreachable" };
  }
}

/** Throws if no connection was made. That is more likely a wrong URL than a fault of the receiver. */
export function checkReached(result: Exchange, { url }: Endpoint): void {
  if (result.answer || result.kind !== "unreachable") return;
  throw new Error(
    `Cannot reach ${url.origin} (${result.fault}). Check the URL, and that the receiver is running.`,
  );
}

const PAUSE_MS = 30;
const TRIES = 3;

/** A body in pieces of growing size, with a pause before each but the first. */
function inPieces(bytes: Uint8Array): ReadableStream<Uint8Array> {
  let sent = 0;
  return new ReadableStream({
    async pull(stream) {
      if (sent) await sleep(PAUSE_MS);
      const end = sent * 4 || 2048;
      stream.enqueue(bytes.subarray(sent, end));
      sent = end;
      if (sent >= bytes.length) stream.close();
    },
  });
}

/**
 * Sends a body that the receiver may refuse unread. If it then closes, our next write fails and its answer is
 * lost. So the body goes in pieces, with time to read the answer in between, and a broken connection is retried.
 */
export async function exchangeLarge(endpoint: Endpoint, signed: SignedCallback): Promise<Exchange> {
  const headers = { ...signed.headers, "content-length": String(signed.rawBody.length) };
  for (let tries = 1; ; tries++) {
    // Without "omit", fetch turns a 401 to a streamed body into a network error.
    const streamed = {
      headers,
      body: inPieces(signed.rawBody),
      duplex: "half",
      credentials: "omit",
    } as const;
    const result = await exchange(endpoint, signed, streamed);
    if (tries === TRIES || result.answer || result.kind !== "broken") return result;
  }
}
