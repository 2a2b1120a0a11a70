// Kysely refuses statements once its callback has returned, so a run is recorded on the connection beneath.
import { hasMethods } from "../../support/values.js";
import { endingOfStatement, guardCommit } from "../shared/commit-guard.js";
import type { OrmClient } from "../shared/orm-client.js";
import { ormClient } from "./client.js";

/** A `Kysely`, one of its transactions, or one of its connections. */
interface Executor {
  executeQuery(query: never): PromiseLike<unknown>;
}

interface Transaction extends Executor {
  getExecutor(): { provideConnection(use: (connection: Executor) => Promise<void>): Promise<void> };
}

function execute(executor: Executor, text: string, values: string[]): PromiseLike<unknown> {
  // What Kysely's `CompiledQuery.raw` makes.
  const query = { kind: "RawNode", sqlFragments: [text], parameters: [] };
  const compiled = { sql: text, parameters: values, query, queryId: { queryId: crypto.randomUUID() } };
  return executor.executeQuery(compiled as never);
}

/** Adapts a `Kysely` instance or one of its transactions. */
export function kyselyClient(db: Executor & { isTransaction: boolean }): OrmClient {
  const clientOn = (executor: Executor) =>
    ormClient("Kysely", db, ({ text, values }) => execute(executor, text, values));
  if (!db.isTransaction || !hasMethods(db, "getExecutor")) return clientOn(db);

  return {
    ...clientOn(db),
    beforeCommit: (record) =>
      (db as unknown as Transaction).getExecutor().provideConnection((connection) => {
        const rollBack = () => execute(connection, "ROLLBACK", []);
        const exits = { object: connection, methods: { executeQuery: endingOfStatement }, rollBack };
        return guardCommit(exits, record(clientOn(connection)));
      }),
  };
}
