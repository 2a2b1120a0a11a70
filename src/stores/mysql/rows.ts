// Rows on their way to and from the statements in `sql.ts`.
import type { HeldRun } from "../../claims/backend.js";
import { type ClaimRecord, unlessExpired, withFactsOf } from "../../claims/record.js";
import { checkOption } from "../../support/options.js";
import { isObject } from "../../support/values.js";
import { unexpectedReply } from "../shared/replies.js";
import { MAX_TEXT_BYTES } from "./sql.js";

/** A record, and the number that every write to it raises by one. */
export interface Row extends ClaimRecord {
  readonly version: number;
}

/** Rows as they stood at one moment on the server's clock. */
export interface Rows {
  now: number;
  autocommit: boolean;
  byId: Map<string, Row>;
}

/** The id of the row in which users' transactions record a run. */
export const commitId = (id: string): string => `commit:${id}`;

/** A record, with what users' transactions have committed for it. */
export function recordOf({ byId, now }: Rows, id: string): ClaimRecord | undefined {
  const committed = byId.get(commitId(id));
  if (!committed || committed.retainUntil <= now) return byId.get(id);
  return withFactsOf(unlessExpired(byId.get(id), now), committed);
}

/** A new row's version. It is random, so that a row that was swept and made again does not pass for the old. */
export function firstVersion(): number {
  const [high = 0, low = 0] = crypto.getRandomValues(new Uint32Array(2));
  return (high % 2 ** 20) * 2 ** 32 + low + 1;
}

/** Throws unless the table can hold this id or owner whole. MySQL would cut it short, or fail its batch. */
export function checkText(text: string, name: string): void {
  const fits = Buffer.byteLength(text) <= MAX_TEXT_BYTES && !/\p{Surrogate}/u.test(text);
  checkOption(fits, name, `well-formed text of at most ${MAX_TEXT_BYTES} bytes`);
}

/** Text as a parameter for `FROM_BASE64`. */
export const base64 = (text: string): string => Buffer.from(text).toString("base64");

/** Rows as a parameter, in order of id so that two statements lock them in the same order. */
export const listOf = (rows: { id: string }[]): string =>
  base64(JSON.stringify(rows.toSorted((a, b) => (a.id < b.id ? -1 : 1))));

const fromHex = (hex: string): string => Buffer.from(hex, "hex").toString();

/** The parts of a row's only column. It is taken by position, since a client may rename columns. */
function partsOf(clientName: string, row: unknown, pattern: RegExp): Partial<Record<string, string>> {
  const [line, ...others] = isObject(row) ? Object.values(row) : [];
  const parts = typeof line === "string" && others.length === 0 ? pattern.exec(line)?.groups : undefined;
  if (!parts) throw unexpectedReply(clientName, line ?? row);
  return parts;
}

const READ_LINE =
  /^(?<place>\d+) (?<now>\d{13,}) (?<autocommit>[01])(?: (?<version>\d+) (?<automatic>[01]) (?<redelivery>\d+) (?<retainUntil>\d+) (?<leaseUntil>\d+)(?: (?<owner>(?:[0-9A-F]{2})*))?)?$/;

/** Reads the reply to `read`, which must have exactly one line for each id. */
export function parseRows(clientName: string, ids: string[], reply: unknown[]): Rows {
  const rows: Rows = { now: 0, autocommit: true, byId: new Map() };
  const unanswered = new Map(ids.map((id, index) => [`${index + 1}`, id]));
  for (const row of reply) {
    const { place = "", ...parts } = partsOf(clientName, row, READ_LINE);
    const id = unanswered.get(place);
    if (id === undefined) throw unexpectedReply(clientName, reply);
    unanswered.delete(place);

    rows.now = Number(parts.now);
    rows.autocommit = parts.autocommit === "1";
    if (parts.version === undefined) continue;
    rows.byId.set(id, {
      version: Number(parts.version),
      automaticFinished: parts.automatic === "1",
      redeliveryFinished: Number(parts.redelivery),
      retainUntil: Number(parts.retainUntil),
      owner: parts.owner === undefined ? undefined : fromHex(parts.owner),
      leaseUntil: Number(parts.leaseUntil),
    });
  }
  if (unanswered.size > 0) throw unexpectedReply(clientName, reply);
  return rows;
}

const HELD_LINE = /^(?<id>(?:[0-9A-F]{2})+) (?<owner>(?:[0-9A-F]{2})*) (?<leaseUntil>\d+)$/;

/** Reads one row of the reply to `heldRuns`. */
export function parseHeldRun(clientName: string, row: unknown): HeldRun {
  const { id = "", owner = "", leaseUntil } = partsOf(clientName, row, HELD_LINE);
  return { id: fromHex(id), owner: fromHex(owner), leaseUntil: Number(leaseUntil) };
}
