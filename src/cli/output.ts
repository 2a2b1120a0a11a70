// Controls, the invisible characters that reorder text, and the two Unicode line breaks.
const UNPRINTABLE = /[\p{Cc}\p{Cf}\p{Cs}\p{Zl}\p{Zp}]/gu;

const escapeUnit = (unit: string) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, "0")}`;

/** Makes one line safe for a terminal. The escapes are JSON's, so a line of JSON keeps its meaning. */
export const printable = (line: string): string =>
  line.replace(UNPRINTABLE, (character) => character.split("").map(escapeUnit).join(""));

const MAX_QUOTED = 300;

/** Shortens text from a receiver or a user, after hiding each secret in it, plain or as JSON writes it. */
export function quotable(text: string, ...secrets: string[]): string {
  const hidden = secrets
    .filter(Boolean)
    .flatMap((secret) => [JSON.stringify(secret).slice(1, -1), secret])
    .reduce((rest, secret) => rest.replaceAll(secret, "[hidden]"), text)
    .trimEnd();
  return hidden.length > MAX_QUOTED ? `${hidden.slice(0, MAX_QUOTED)}…` : hidden;
}
