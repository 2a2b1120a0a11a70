import { ID, KEY_ID } from "../../protocol/headers.js";
import { checkOption } from "../../support/options.js";

/** The most `data` that Greatwait sends. */
export const MAX_DATA_BYTES = 65_536;

/** The size of text as UTF-8. */
export const byteLength = (text: string): number => new TextEncoder().encode(text).length;

/** Throws `invalid_option` unless this JSON text is small enough to be a delivery's `data`. */
export function checkDataSize(json: string, name: string): void {
  checkOption(byteLength(json) <= MAX_DATA_BYTES, name, "at most 65,536 bytes of JSON");
}

/** Throws `invalid_option` unless a value can be an occurrence id. */
export function checkOccurrenceId(id: unknown, name: string): void {
  checkOption(typeof id === "string" && ID.test(id), name, "1 to 200 of A-Z, a-z, 0-9, _ and -");
}

/** Throws `invalid_option` unless a key id fits its header. */
export function checkKeyId(id: string, name: string): void {
  checkOption(KEY_ID.test(id), name, "1 to 200 visible ASCII characters, with no spaces or commas");
}
