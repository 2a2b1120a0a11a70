// Where each ORM's transaction ends. Each function gives nothing for a root object, which has no transaction.
import { fieldOf, hasMethods, isObject } from "../../support/values.js";
import { type Exits, exitsOfConnection, isMysql2Connection } from "../shared/commit-guard.js";

// Later versions of Prisma, which can nest transactions, have the first. Earlier ones have the second.
const PRISMA_SCOPE = Symbol.for("prisma.client.transaction.scope_context");
const PRISMA_ID = Symbol.for("prisma.client.transaction.id");

/** All of a client's transactions end in its engine. A COMMIT there overtakes statements of the same tick. */
export function exitsOfPrisma(tx: object): Exits[] {
  const engine = fieldOf(tx, "_engine");
  const scope = fieldOf(tx, PRISMA_SCOPE);
  const id = fieldOf(scope, "txId") ?? fieldOf(tx, PRISMA_ID);
  const depth = () => fieldOf(fieldOf(fieldOf(scope, "scopeState"), "stack"), "length") ?? 1;
  if (id === undefined || !isObject(engine) || depth() === 0) return [];

  function transaction(action: unknown, _headers: unknown, target: unknown) {
    if (fieldOf(target, "id") !== id) return undefined;
    // A nested transaction must not end first either, or the record would land in the one around it.
    return depth() === 1 && (action === "commit" || action === "rollback") ? action : "other";
  }
  return [{ object: engine, methods: { transaction } }];
}

/** Only on MySQL. On PostgreSQL, Drizzle keeps statements in order, and a failed one dooms the transaction. */
export function exitsOfDrizzle(tx: object): Exits[] {
  const connection = fieldOf(fieldOf(tx, "session"), "client");
  return isMysql2Connection(connection) ? [exitsOfConnection(connection)] : [];
}

/** The transaction of a `QueryRunner`, or of an `EntityManager` that has one. */
export function exitsOfTypeOrm(manager: object): Exits[] {
  const runner = fieldOf(manager, "queryRunner") ?? manager;
  return hasMethods(runner, "query", "commitTransaction") ? [exitsOfConnection(runner as never)] : [];
}

/** A Knex or Sequelize transaction, and those around it. `parent` names the field that leads outwards. */
export function exitsOfNested(transaction: unknown, parent: string): Exits[] {
  if (!hasMethods(transaction, "commit", "rollback")) return [];
  const object = transaction as { rollback(error: unknown): unknown };
  const exits: Exits = {
    object,
    methods: { commit: () => "commit", rollback: () => "rollback" },
    rollBack: (error) => object.rollback(error),
  };
  return [exits, ...exitsOfNested(fieldOf(transaction, parent), parent)];
}
