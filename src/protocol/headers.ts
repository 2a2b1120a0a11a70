import { checkOption } from "../support/options.js";
import type { Outcome } from "./outcomes.js";
import { parseInstant } from "./timestamp.js";

/** Request headers: a `Headers`, or a plain object with names in any letter case. */
export type CallbackHeaders =
  | { get(name: string): string | null | undefined }
  | Readonly<Record<string, string | readonly string[] | undefined>>;

/** The protocol's five headers, after the content type. */
export const HEADER_NAMES = [
  "content-type",
  "callback-timestamp",
  "callback-delivery-id",
  "callback-occurrence-id",
  "callback-key-id",
  "callback-signature",
] as const;

/** The five headers' values, each well formed, and the timestamp as milliseconds. */
export type ParsedHeaders = [...values: FiveValues, sentAt: number];

type FiveValues = [
  timestamp: string,
  deliveryId: string,
  occurrenceId: string,
  keyId: string,
  signature: string,
];

/** A delivery or occurrence id. It has no dot, so the signed message splits one way only. */
export const ID = /^[\w-]{1,200}$/;

/** An occurrence id that a person gave, without the space that pasting leaves around it. */
export function readOccurrenceId(given: unknown): string {
  const id = typeof given === "string" ? given.trim() : "";
  checkOption(ID.test(id), "occurrenceId", "1 to 200 letters, digits, underscores and hyphens");
  return id;
}

/** A key id: visible ASCII, with no comma. */
export const KEY_ID = /^[!-+\--~]{1,200}$/;
const SIGNATURE = /^v1=[0-9a-f]{64}$/;
const JSON_TYPE = /^application\/json\s*(;|$)/i;
const REPEATED = /^([^,]+)(, ?\1)+$/;

/** The values of `HEADER_NAMES`. A header sent twice is joined with a comma, as HTTP does. */
function pick(headers: CallbackHeaders): unknown[] {
  if (typeof headers.get === "function") return HEADER_NAMES.map(headers.get, headers);
  const values: unknown[] = HEADER_NAMES.map(() => "");
  for (const name in headers) {
    const index = HEADER_NAMES.indexOf(name.toLowerCase() as never);
    const value = (headers as Record<string, unknown>)[name];
    if (index >= 0 && value) values[index] = values[index] ? [values[index], value] : value;
  }
  return values;
}

/** A header's text. Copies that agree count as one; copies that differ keep a comma, which no form allows. */
function single(value: unknown): string {
  const text = `${value ?? ""}`.trim();
  return text.includes(",") ? text.replace(REPEATED, "$1") : text;
}

/** Step 3: checks the content type and the form of all five headers. */
export function parseHeaders(headers: CallbackHeaders | undefined): ParsedHeaders | Outcome {
  const [type, timestamp, deliveryId, occurrenceId, keyId, signature] = pick(headers ?? {}).map(single) as [
    string,
    ...FiveValues,
  ];
  const sentAt = parseInstant(timestamp);
  const malformed = [
    JSON_TYPE.test(type),
    sentAt >= 0,
    ID.test(deliveryId),
    ID.test(occurrenceId),
    KEY_ID.test(keyId),
    SIGNATURE.test(signature),
  ].indexOf(false);
  if (malformed < 0) return [timestamp, deliveryId, occurrenceId, keyId, signature, sentAt];
  return malformed
    ? {
        code: "malformed_header",
        message: `The ${HEADER_NAMES[malformed]} header is missing, repeated or malformed.`,
      }
    : { code: "unsupported_media_type", message: "The content-type must be application/json." };
}
