// Reads what SQLite and D1 give for their statements. Anything but the exact rows expected is an error.
import type { Backend, HeldRun, Snapshot } from "../../claims/backend.js";
import type { ClaimRecord } from "../../claims/record.js";
import { fieldOf } from "../../support/values.js";
import { unexpectedReply } from "./replies.js";
import type { SqlStoreOptions } from "./sql.js";
import { isMissingTable } from "./sqlite-sql.js";

/** One record, and the store's clock when it was read. An id with no row has an empty record. */
export interface Reading {
  now: number;
  record: ClaimRecord;
}

const RECORD_COLUMNS = [
  "id",
  "now",
  "owner",
  "leaseUntil",
  "automaticFinished",
  "redeliveryFinished",
  "retainUntil",
] as const;

/** Makes the readers of a driver's rows. Errors name it as `clientName`. */
export function rowReaders(clientName: string) {
  /** A driver may be set to give each row as an array. */
  function rowsOf<Column extends string>(reply: unknown, columns: readonly Column[]) {
    if (!Array.isArray(reply)) throw unexpectedReply(clientName, reply);
    return Array.from(reply, (row: unknown) => {
      const named = {} as Record<Column, unknown>;
      for (const [index, column] of columns.entries()) {
        named[column] = fieldOf(row, Array.isArray(row) ? index : column);
      }
      return named;
    });
  }

  /** A driver may be set to give each integer as a bigint. */
  function integer(value: unknown, max = Number.MAX_SAFE_INTEGER): number {
    const isInteger = typeof value === "bigint" || (typeof value === "number" && Number.isInteger(value));
    if (!isInteger || value < 0 || value > max) throw unexpectedReply(clientName, value);
    return Number(value);
  }

  function text(value: unknown): string {
    if (typeof value !== "string") throw unexpectedReply(clientName, value);
    return value;
  }

  return {
    /** The reply to the `read` statement. */
    reading(reply: unknown, id: string): Reading {
      const [row, ...others] = rowsOf(reply, RECORD_COLUMNS);
      if (row?.id !== id || others.length > 0) throw unexpectedReply(clientName, reply);
      const leaseUntil = integer(row.leaseUntil);
      const record = {
        automaticFinished: integer(row.automaticFinished, 1) === 1,
        redeliveryFinished: integer(row.redeliveryFinished),
        retainUntil: integer(row.retainUntil),
        // Release 0.1 left an owner in some rows that have no lease.
        owner: leaseUntil > 0 ? text(row.owner) : undefined,
        leaseUntil,
      };
      return { now: integer(row.now), record };
    },

    /** The reply to a write that ends in `RETURNING id`: whether it took effect. */
    wrote(reply: unknown, id: string): boolean {
      const rows = rowsOf(reply, ["id"]);
      if (rows.length > 1 || rows.some((row) => row.id !== id)) throw unexpectedReply(clientName, reply);
      return rows.length === 1;
    },

    /** The reply to the `heldRuns` statement. */
    heldRuns: (reply: unknown): HeldRun[] =>
      rowsOf(reply, ["id", "owner", "leaseUntil"]).map((row) => ({
        id: text(row.id),
        owner: text(row.owner),
        leaseUntil: integer(row.leaseUntil),
      })),
  };
}

/** The records of one transaction's readings, by the clock of the last. */
export const snapshotOf = (readings: Reading[]): Snapshot => ({
  now: readings.at(-1)?.now ?? Date.now(),
  records: readings.map(({ record }) => record),
});

/** Makes a table that the first claim has yet to create read as empty, since a read must not create it. */
export function emptyUntilCreated(backend: Required<Backend>, options: SqlStoreOptions): Required<Backend> {
  if (options.createTables === false) return backend;
  async function orElse<Result>(result: Result | PromiseLike<Result>, empty: Result): Promise<Result> {
    try {
      return await result;
    } catch (error) {
      if (isMissingTable(error)) return empty;
      throw error;
    }
  }
  return {
    ...backend,
    read: (ids) => orElse(backend.read(ids), { now: Date.now(), records: ids.map(() => undefined) }),
    heldRuns: (limit) => orElse(backend.heldRuns(limit), []),
  };
}
