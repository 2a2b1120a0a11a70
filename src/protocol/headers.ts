import { checkOption } from "../support/options.js";
import { hasMethods } from "../support/values.js";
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
  checkOption(ID.test(id), "occurrenceId", "a valid id");
  return id;
}

/** A key id: visible ASCII, with no comma. */
export const KEY_ID = /^[!-+\--~]{1,200}$/;
const TIMESTAMP = { test: (text: string) => parseInstant(text) >= 0 };
const SIGNATURE = /^v1=[0-9a-f]{64}$/;
const JSON_TYPE = /^application\/json\s*(;|$)/i;
const REPEATED = /^([^,]+)(, ?\1)+$/;

/** Makes a lookup by lower-case name. A header that is given twice gives both values. */
function lookUpIn(headers: CallbackHeaders): (name: HeaderName) => unknown {
  if (hasMethods(headers, "get")) return (name) => (headers as Headers).get(name);

  const given = headers as Record<string, unknown>;
  const otherSpellings = Object.keys(given).filter((name) => name !== name.toLowerCase());
  return (name) => {
    let value = given[name];
    for (const other of otherSpellings) {
      if (other.toLowerCase() === name) value = [value, given[other]].filter(Boolean);
    }
    return value;
  };
}

/** Step 3: checks the content type and the form of all five headers. */
export function parseHeaders(headers: CallbackHeaders | undefined): Checked<ParsedHeaders> {
  const header = lookUpIn(headers ?? {});
  let malformed: HeaderName | undefined;

  /** A header's text. Copies that agree count as one; those that differ fit no form. */
  function read(name: HeaderName, form: Pick<RegExp, "test">): string {
    const given = `${header(name) ?? ""}`;
    if (form.test(given)) return given;
    const tidied = given.trim().replace(REPEATED, "$1");
    if (!form.test(tidied)) malformed ??= name;
    return tidied;
  }

  read("content-type", JSON_TYPE);
  if (malformed) return refuse("unsupported_media_type", "The content-type must be application/json.");
  const parsed = {
    ok: true as const,
    timestamp: read("callback-timestamp", TIMESTAMP),
    deliveryId: read("callback-delivery-id", ID),
    occurrenceId: read("callback-occurrence-id", ID),
    keyId: read("callback-key-id", KEY_ID),
    signature: read("callback-signature", SIGNATURE),
  };
  if (malformed)
    return refuse("malformed_header", `The ${malformed} header is missing, repeated or malformed.`);
  return parsed;
}
