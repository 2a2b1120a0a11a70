// The table's operations: one round trip each.
import type { Call, HeldRun } from "../../claims/backend.js";
import { unexpectedReply } from "../shared/replies.js";
import { creatingTables, type SqlStoreOptions } from "../shared/sql.js";
import { isInTransaction, joinedTransaction, type Session, type Statement } from "./client.js";
import { isContention, isMissingTable } from "./errors.js";
import { base64, firstVersion, listOf, parseHeldRun, parseRows, type Row, type Rows } from "./rows.js";
import type { MysqlStatements } from "./sql.js";

/** A row that a claim can insert without reading first: see `claimUnknown`. */
export interface NewRow extends Pick<Call, "id" | "deliveryRecordId" | "owner" | "leaseMs" | "retainMs"> {
  runId: string;
  /** The run's redelivery attempt. */
  attempt: number;
  version: number;
}

/** The stores' table. A write that meets another writer changes nothing, and throws an `isContention` error. */
export interface Table {
  /** Whether the stores have connections of their own, which no handler or ambient context can reach. */
  hasOwnConnections: boolean;
  /** Reads rows. On the stores' own connections it first inserts those of `newRows` that it can. */
  read(ids: string[], newRows?: NewRow[]): Promise<Rows>;
  /** Writes all of these rows, if each is absent or still at the version before. */
  swap(rows: (Row & { id: string })[]): Promise<void>;
  /** Applies finishes, none of them a pair. */
  finish(calls: Call[]): Promise<void>;
  /** Deletes some expired rows, unless another writer is in the way. */
  sweep(): Promise<void>;
  heldRuns(limit: number): Promise<HeldRun[]>;
}

/** The statement that reads these ids. */
export const readStatement = (sql: MysqlStatements, ids: string[]): Statement => ({
  text: sql.read,
  values: [base64(JSON.stringify(ids))],
});

/** Opens the table, which is created when a statement first finds it missing. */
export function tableOn(session: Session, sql: MysqlStatements, options: SqlStoreOptions): Table {
  const withTable = creatingTables(options, isMissingTable, async () => {
    // CREATE TABLE would commit an open transaction.
    if (await isInTransaction(session)) throw joinedTransaction();
    await session.run({ text: sql.schema, values: [] });
  });

  /** Runs a statement, after `first` where the two can share a round trip. */
  const run = (statement: Statement, first?: Statement) =>
    withTable(() => (first && session.runBoth ? session.runBoth(first, statement) : session.run(statement)));

  async function write(text: string, rows: { id: string }[]): Promise<void> {
    const probe = { text: sql.failIfLocked(rows.length), values: rows.map(({ id }) => base64(id)) };
    const reply = await run({ text, values: [listOf(rows)] }, probe);
    if (reply.length > 0) throw unexpectedReply(session.name, reply);
  }

  return {
    hasOwnConnections: session.runBoth !== undefined,
    async read(ids, newRows = []) {
      const claim = newRows.length > 0 ? { text: sql.claimUnknown, values: [listOf(newRows)] } : undefined;
      const rows = parseRows(session.name, ids, await run(readStatement(sql, ids), claim));
      if (!rows.autocommit) throw joinedTransaction();
      return rows;
    },
    swap: (rows) =>
      write(
        sql.swap,
        rows.map((row) => ({ ...row, automaticFinished: Number(row.automaticFinished) })),
      ),
    finish: (calls) =>
      write(
        sql.finish,
        calls.map(({ id, owner, redeliveryAttempt, retainMs }) => {
          return { id, version: firstVersion(), owner, redeliveryAttempt, retainMs };
        }),
      ),
    async sweep() {
      try {
        await run({ text: sql.sweep, values: [] });
      } catch (error) {
        if (!isContention(error)) throw error;
      }
    },
    async heldRuns(limit) {
      const rows = await run({ text: sql.heldRuns(limit), values: [] });
      return rows.map((row) => parseHeldRun(session.name, row));
    },
  };
}
