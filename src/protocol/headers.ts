import { checkOption } from "../support/options.js";
import { type Checked, refuse } from "./outcomes.js";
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

type HeaderName = (typeof HEADER_NAMES)[number];

/** The five headers' values, each well formed. */
export interface ParsedHeaders {
  /** As it was sent, since that text is what is signed. */
  timestamp: string;
  /** The timestamp in Unix milliseconds. */
  sentAt: number;
  deliveryId: string;
  occurrenceId: string;
  keyId: string;
  signature: string;
}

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
// `parseInstant` checks the rest.
const TIMESTAMP = /^[^\s,]+$/;
const SIGNATURE = /^v1=[0-9a-f]{64}$/;
const JSON_TYPE = /^application\/json\s*(;|$)/i;
const REPEATED = /^([^,]+)(, ?\1)+$/;

/** Makes a lookup by lower-case name. A header that is given twice gives both values. */
function lookUpIn(headers: CallbackHeaders): (name: HeaderName) => unknown {
  const { get } = headers;
  if (typeof get === "function") return (name) => get.call(headers, name);

  const given = headers as Record<string, unknown>;
  const otherSpellings = Object.keys(given).filter((name) => name !== name.toLowerCase());
  if (otherSpellings.length === 0) return (name) => given[name];
  return (name) => {
    const spellings = [name, ...otherSpellings.filter((other) => other.toLowerCase() === name)];
    return spellings.map((spelling) => given[spelling]).filter(Boolean);
  };
}

/** A header's text if it has the right form. Copies that agree count as one; those that differ fit no form. */
function textOf(value: unknown, form: RegExp): string | undefined {
  if (typeof value === "string" && form.test(value)) return value;
  const tidied = `${value ?? ""}`.trim().replace(REPEATED, "$1");
  return form.test(tidied) ? tidied : undefined;
}

const malformed = (name: HeaderName) =>
  refuse("malformed_header", `The ${name} header is missing, repeated or malformed.`);

/** Step 3: checks the content type and the form of all five headers. */
export function parseHeaders(headers: CallbackHeaders | undefined): Checked<ParsedHeaders> {
  const header = lookUpIn(headers ?? {});
  if (!textOf(header("content-type"), JSON_TYPE)) {
    return refuse("unsupported_media_type", "The content-type must be application/json.");
  }

  const timestamp = textOf(header("callback-timestamp"), TIMESTAMP) ?? "";
  const sentAt = parseInstant(timestamp);
  if (!(sentAt >= 0)) return malformed("callback-timestamp");
  const deliveryId = textOf(header("callback-delivery-id"), ID);
  if (!deliveryId) return malformed("callback-delivery-id");
  const occurrenceId = textOf(header("callback-occurrence-id"), ID);
  if (!occurrenceId) return malformed("callback-occurrence-id");
  const keyId = textOf(header("callback-key-id"), KEY_ID);
  if (!keyId) return malformed("callback-key-id");
  const signature = textOf(header("callback-signature"), SIGNATURE);
  if (!signature) return malformed("callback-signature");
  return { ok: true, timestamp, sentAt, deliveryId, occurrenceId, keyId, signature };
}
