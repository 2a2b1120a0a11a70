// The records in their table. SQLite runs in this process, so a call is a read, the claim rules, and a write.
import type { Call, HeldRun, Reply } from "../../claims/backend.js";
import { type ClaimRecord, EMPTY_RECORD, isFinished, unlessExpired } from "../../claims/record.js";
import { applyPairRule, applyRule } from "../../claims/rules.js";
import { unexpectedReply } from "../shared/replies.js";
import { type Reading, rowReaders } from "../shared/sqlite-rows.js";
import type { SqliteStatements } from "../shared/sqlite-sql.js";
import type { Connection } from "./database.js";

/** The table through one connection. Each method needs an open transaction. */
export interface Table {
  read(id: string): Reading;
  heldRuns(limit: number): HeldRun[];
  apply(call: Call): Reply;
  /** Applies a finish in a user's transaction, or gives `false` if the run has finished already. */
  finishOnce(call: Call): boolean;
}

/** Prepares nothing until it is first used. */
export function tableOn(connection: Connection, statements: SqliteStatements): Table {
  const rows = rowReaders(connection.name);
  const writeSql = `
    REPLACE INTO ${statements.table} (id, owner, lease_until, automatic_finished, redelivery_finished, retain_until)
    VALUES (?, ?, ?, ?, ?, ?) RETURNING id`;

  const read = (id: string) => rows.reading(connection.query(statements.read, id), id);

  /** An empty record has expired, so the next sweep deletes it. */
  function write(id: string, record: ClaimRecord = EMPTY_RECORD): void {
    const { owner = null, leaseUntil, automaticFinished, redeliveryFinished, retainUntil } = record;
    const facts = [automaticFinished ? 1 : 0, redeliveryFinished, retainUntil];
    const reply = connection.query(writeSql, id, owner, leaseUntil, ...facts);
    if (!rows.wrote(reply, id)) throw unexpectedReply(connection.name, reply);
  }

  function apply(call: Call): Reply {
    const { id, deliveryRecordId } = call;
    const { now, record } = read(id);
    if (deliveryRecordId === undefined) {
      const { reply, next } = applyRule(record, call, now);
      if (next !== record) write(id, next);
      return reply;
    }
    const delivery = read(deliveryRecordId).record;
    const { reply, next } = applyPairRule({ delivery, run: record }, call, now);
    if (next.delivery !== delivery) write(deliveryRecordId, next.delivery);
    if (next.run !== record) write(id, next.run);
    return reply;
  }

  function finishOnce(call: Call): boolean {
    // Takes the write lock. A transaction that reads first cannot wait for it, and fails if it is held.
    connection.exec(`DELETE FROM ${statements.table} WHERE 0`);
    const { now, record } = read(call.id);
    if (isFinished(unlessExpired(record, now), call)) return false;
    write(call.id, applyRule(record, call, now).next);
    return true;
  }

  const heldRuns = (limit: number) => rows.heldRuns(connection.query(statements.heldRuns, limit));
  return { read, heldRuns, apply, finishOnce };
}
