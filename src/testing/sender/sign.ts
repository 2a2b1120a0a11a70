import type { CallbackEnvelope } from "../../protocol/envelope.js";
import type { HEADER_NAMES } from "../../protocol/headers.js";
import { type CallbackKey, checkedKey } from "../../protocol/keys.js";
import { createHmac, signedPrefix } from "../../protocol/signature.js";

/** A key, any envelope fields, and what else shapes a delivery. Whatever is left out gets a valid default. */
export interface SignCallbackOptions extends Partial<CallbackEnvelope> {
  key: CallbackKey;
  /** Default: a new random id. */
  deliveryId?: string | undefined;
  /** The header's exact text, or an instant in milliseconds to send as Unix seconds. Default: now. */
  timestamp?: string | number | Date | undefined;
  /** Signs these exact bytes instead of an envelope. `occurrenceId` then only sets the header. */
  rawBody?: Uint8Array | string | undefined;
}

/** A signed delivery: pass it to a receiver as it is, or to `fetch` as `body` and `headers`. */
export interface SignedCallback {
  rawBody: Uint8Array<ArrayBuffer>;
  headers: Record<string, string>;
}

/** A new id in Greatwait's style, such as `occ_…`. */
export const randomId = (prefix: string): string => `${prefix}_${crypto.randomUUID().replaceAll("-", "")}`;

/**
 * Signs a delivery as Greatwait would.
 *
 * @example
 * const response = await receive(await signCallback({ key: { id, secret }, data: { invoice: 7 } }));
 */
export async function signCallback(options: SignCallbackOptions): Promise<SignedCallback> {
  const {
    key,
    deliveryId = randomId("dlv"),
    timestamp: at = Date.now(),
    rawBody: given,
    ...fields
  } = options;
  const { id, secret } = checkedKey(key, "key");
  const { occurrenceId = randomId("occ") } = fields;
  const timestamp = typeof at === "string" ? at : String(Math.floor(Number(at) / 1000));
  const body =
    given ??
    JSON.stringify({
      version: "2026-08-23",
      type: "schedule.occurrence",
      scheduleId: "sch_test00000",
      plannedFor: new Date(typeof at === "string" ? Date.now() : at).toISOString(),
      attempt: 1,
      trigger: { kind: "automatic" },
      data: {},
      ...fields,
      occurrenceId,
    });
  const rawBody = typeof body === "string" ? new TextEncoder().encode(body) : new Uint8Array(body);
  const signature = `v1=${await createHmac()(secret, signedPrefix(timestamp, deliveryId), rawBody)}`;
  const headers: Record<(typeof HEADER_NAMES)[number], string> = {
    "content-type": "application/json",
    "callback-timestamp": timestamp,
    "callback-delivery-id": deliveryId,
    "callback-occurrence-id": occurrenceId,
    "callback-key-id": id,
    "callback-signature": signature,
  };
  return { rawBody, headers };
}
