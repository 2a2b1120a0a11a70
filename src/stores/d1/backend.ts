import { type Backend, type Call, deliveryCallOf, type Reply } from "../../claims/backend.js";
import { isFinished } from "../../claims/record.js";
import { fieldOf } from "../../support/values.js";
import { unexpectedReply } from "../shared/replies.js";
import { creatingTables, type SqlStoreOptions, sweepPacer } from "../shared/sql.js";
import { rowReaders, snapshotOf } from "../shared/sqlite-rows.js";
import { isMissingTable, sqliteStatements } from "../shared/sqlite-sql.js";
import { type Rule, rulesFor } from "./sql.js";

interface D1Statement {
  bind(...values: unknown[]): D1Statement;
}

/** The part of a D1 binding that is used here. */
export interface D1Binding {
  prepare(sql: string): D1Statement;
  batch(statements: D1Statement[]): Promise<{ results: unknown[] }[]>;
}

/** Gives the rows of one of a batch's statements. */
type RowsOf = (statement: D1Statement) => unknown;

/** A call as the statements of one batch, and the way to read its reply from their rows. */
interface Plan {
  statements: D1Statement[];
  reply(rowsOf: RowsOf): Reply;
}

const CLIENT_NAME = "D1";

/** Sends each call as one `batch`, which D1 runs as a transaction. */
export function d1Backend(database: D1Binding, options: SqlStoreOptions): Required<Backend> {
  const sql = sqliteStatements(options);
  const rules = rulesFor(sql.table);
  const rows = rowReaders(CLIENT_NAME);
  const shouldSweep = sweepPacer();

  const prepare = (text: string) => database.prepare(text);
  const bind = (rule: Rule, call: Call) => prepare(rule.sql).bind(...rule.values(call));
  const read = (id: string) => prepare(sql.read).bind(id);

  async function send(statements: D1Statement[]): Promise<RowsOf> {
    const replies: unknown = await database.batch(statements);
    const results = Array.isArray(replies) ? Array.from(replies, (reply) => fieldOf(reply, "results")) : [];
    if (results.length !== statements.length || !results.every(Array.isArray)) {
      throw unexpectedReply(CLIENT_NAME, replies);
    }
    return (statement) => results[statements.indexOf(statement)];
  }

  function claimOne(call: Call): Plan {
    const claim = bind(rules.claim, call);
    const readBack = read(call.id);
    return {
      statements: [claim, readBack],
      reply(rowsOf) {
        const { record } = rows.reading(rowsOf(readBack), call.id);
        if (rows.wrote(rowsOf(claim), call.id)) return { answer: "claimed" };
        return isFinished(record, call) ? { answer: "finished" } : { answer: "busy", heldBy: record.owner };
      },
    };
  }

  function planClaim(call: Call): Plan {
    const deleteExpired = bind(rules.deleteExpired, call);
    const run = claimOne(call);
    if (call.deliveryRecordId === undefined)
      return { statements: [deleteExpired, ...run.statements], reply: run.reply };

    const delivery = claimOne(deliveryCallOf(call, call.deliveryRecordId));
    return {
      statements: [
        deleteExpired,
        ...delivery.statements,
        ...run.statements,
        bind(rules.finishDeliveryOfFinishedRun, call),
        bind(rules.releaseDeliveryOfBusyRun, call),
      ],
      reply(rowsOf) {
        const { answer } = delivery.reply(rowsOf);
        return answer === "claimed" ? run.reply(rowsOf) : { answer, byDelivery: true };
      },
    };
  }

  function planRenew(call: Call): Plan {
    const renew = bind(rules.renew, call);
    return {
      statements: [renew],
      reply: (rowsOf) => ({ answer: rows.wrote(rowsOf(renew), call.id) ? "renewed" : "refused" }),
    };
  }

  function planFinish(call: Call): Plan {
    const finish = bind(rules.finish, call);
    const statements = [bind(rules.deleteExpired, call), finish];
    if (call.deliveryRecordId !== undefined)
      statements.push(bind(rules.finish, deliveryCallOf(call, call.deliveryRecordId)));
    return {
      statements,
      reply(rowsOf) {
        if (!rows.wrote(rowsOf(finish), call.id)) throw unexpectedReply(CLIENT_NAME, rowsOf(finish));
        return { answer: "done" };
      },
    };
  }

  function planRelease(call: Call): Plan {
    return { statements: [bind(rules.release, call)], reply: () => ({ answer: "done" }) };
  }

  const planners = { claim: planClaim, renew: planRenew, finish: planFinish, release: planRelease };
  const withTables = creatingTables(options, isMissingTable, () => send(sql.schema.map(prepare)));

  return {
    pairs: true,
    async apply(call) {
      const { statements, reply } = planners[call.operation](call);
      const upkeep = shouldSweep([call]) ? sql.upkeep.map(prepare) : [];
      return reply(await withTables(() => send([...statements, ...upkeep])));
    },
    async read(ids) {
      const reads = ids.map((id) => ({ id, statement: read(id) }));
      const rowsOf = await send(reads.map(({ statement }) => statement));
      return snapshotOf(reads.map(({ id, statement }) => rows.reading(rowsOf(statement), id)));
    },
    async heldRuns(limit) {
      const list = prepare(sql.heldRuns).bind(limit);
      const rowsOf = await send([list]);
      return rows.heldRuns(rowsOf(list));
    },
  };
}
