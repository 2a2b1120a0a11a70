// A record as a DynamoDB item.
import type { ClaimRecord } from "../../claims/record.js";
import { fieldOf, isObject } from "../../support/values.js";
import { isRunId, recordFrom } from "../shared/stored-record.js";
import type { Swap } from "../shared/swapping.js";
import { unexpectedResponse } from "./client.js";
import { HELD_SHARDS } from "./table.js";

/** A value as the document client takes it. */
export type PlainValue = string | number | boolean;

/** A value as DynamoDB's own API takes it. */
export type AttributeValue = { S: string } | { N: string } | { BOOL: boolean };

// An index's sort key may have 1,024 bytes, and a character up to four.
const MAX_ORDER_CHARACTERS = 256;

function attributeOf(value: PlainValue): AttributeValue {
  if (typeof value === "string") return { S: value };
  return typeof value === "number" ? { N: String(value) } : { BOOL: value };
}

/** Puts values in DynamoDB's form, and leaves out those that are `undefined`. */
export function attributesOf(values: Record<string, PlainValue | undefined>): Record<string, AttributeValue> {
  const attributes: Record<string, AttributeValue> = {};
  for (const [name, value] of Object.entries(values)) {
    if (value !== undefined) attributes[name] = attributeOf(value);
  }
  return attributes;
}

/** The reverse of `attributeOf`. Anything else gives `null`, which no field accepts. */
function plainValueOf(attribute: unknown): PlainValue | null {
  if (!isObject(attribute)) return null;
  const { S, N, BOOL } = attribute;
  if (typeof S === "string") return S;
  if (typeof N === "string" && /^\d+$/.test(N)) return Number(N);
  return typeof BOOL === "boolean" ? BOOL : null;
}

/** Time to live is in Unix seconds. */
export const timeToLiveOf = (expiresAtMs: number): number => Math.ceil(expiresAtMs / 1000);

/** The keys that put a held run in the index. */
function indexKeysOf(id: string, owner: string | undefined) {
  if (!isRunId(id) || !owner) return {};
  let heldShard = 0;
  for (const character of id) heldShard = (heldShard + character.charCodeAt(0)) % HELD_SHARDS;
  return { heldShard, heldOrder: Array.from(owner).slice(0, MAX_ORDER_CHARACTERS).join("") };
}

/** The item that a swap writes. */
export const itemOf = ({ id, next, expiresAtMs }: Swap): Record<string, AttributeValue> =>
  attributesOf({ id, ...next, expiresAt: timeToLiveOf(expiresAtMs), ...indexKeysOf(id, next.owner) });

/** Reads an item, which must be the one with this id. */
export function recordOfItem(item: unknown, id: string): ClaimRecord {
  const attributes = isObject(item) ? Object.entries(item) : [];
  const fields = Object.fromEntries(attributes.map(([name, value]) => [name, plainValueOf(value)]));
  const record = recordFrom(fields);
  if (record && fields.id === id) return record;
  throw unexpectedResponse(item);
}

/** Reads an item's id. */
export function idOfItem(item: unknown): string {
  const id = plainValueOf(fieldOf(item, "id"));
  if (typeof id === "string") return id;
  throw unexpectedResponse(item);
}
