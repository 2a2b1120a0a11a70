// Adapts ORMs for the PostgreSQL and MySQL stores. No ORM is imported: each type is the part that is used.
import { checkOption } from "../../support/options.js";
import { fieldOf, hasMethods } from "../../support/values.js";
import { isDriversOwn } from "../shared/driver.js";
import type { OrmClient } from "../shared/orm-client.js";
import { checkArgument, firstOf, ormClient, splitAtPlaceholders, withExits } from "./client.js";
import { exitsOfDrizzle, exitsOfNested, exitsOfPrisma, exitsOfTypeOrm } from "./exits.js";
import { kyselyClient } from "./kysely.js";

export type { OrmClient } from "../shared/orm-client.js";

/** A `PrismaClient`, or the argument of its `$transaction`. */
export interface PrismaLike {
  $queryRawUnsafe(text: string, ...values: string[]): PromiseLike<unknown>;
}

/**
 * Adapts Prisma's interactive transaction, or a `PrismaClient`.
 *
 * @example
 * await prisma.$transaction(async (tx) => {
 *   await stores.finishInTransaction(fromPrisma(tx), delivery);
 * });
 */
export function fromPrisma(prisma: PrismaLike): OrmClient {
  checkArgument(
    hasMethods(prisma, "$queryRawUnsafe"),
    "fromPrisma",
    "a Prisma transaction or client",
    prisma,
  );
  const client = ormClient("Prisma", prisma, ({ text, values }) => prisma.$queryRawUnsafe(text, ...values));
  return withExits(client, exitsOfPrisma(prisma));
}

/** A Drizzle database or transaction, for PostgreSQL or MySQL. */
export interface DrizzleLike<Query> {
  execute(query: Query): PromiseLike<unknown>;
}

/** The `sql` tag that `drizzle-orm` exports. */
export type DrizzleSqlTag<Query> = (pieces: TemplateStringsArray, ...values: string[]) => Query;

/**
 * Adapts a Drizzle transaction or database. `sql` is the tag that `drizzle-orm` exports.
 *
 * @example
 * await db.transaction(async (tx) => {
 *   await stores.finishInTransaction(fromDrizzle(tx, sql), delivery);
 * });
 */
export function fromDrizzle<Query>(db: DrizzleLike<NoInfer<Query>>, sql: DrizzleSqlTag<Query>): OrmClient {
  const expected = "a Drizzle transaction or database for PostgreSQL or MySQL";
  checkArgument(hasMethods(db, "execute", "select"), "fromDrizzle", expected, db);
  checkOption(
    typeof sql === "function" && hasMethods(sql, "raw", "join"),
    "The second argument of fromDrizzle",
    'the `sql` that "drizzle-orm" exports',
  );
  const client = ormClient("Drizzle", db, async (statement) => {
    const { pieces, values } = splitAtPlaceholders(statement);
    const result = await db.execute(sql(Object.assign(pieces, { raw: pieces }), ...values));
    return statement.dialect === "mysql" ? firstOf(result) : result;
  });
  return withExits({ ...client, driver: fieldOf(db, "$client") }, exitsOfDrizzle(db));
}

/** A `Kysely` instance or one of its transactions. */
export interface KyselyLike {
  readonly isTransaction: boolean;
  executeQuery(query: never): PromiseLike<unknown>;
}

/**
 * Adapts a Kysely transaction, or a `Kysely` instance.
 *
 * @example
 * await db.transaction().execute(async (trx) => {
 *   await stores.finishInTransaction(fromKysely(trx), delivery);
 * });
 */
export function fromKysely(db: KyselyLike): OrmClient {
  checkArgument(hasMethods(db, "executeQuery"), "fromKysely", "a Kysely transaction or instance", db);
  return kyselyClient(db);
}

/** A Knex instance or one of its transactions. */
export interface KnexLike {
  raw(text: string, values: string[]): PromiseLike<unknown>;
}

/**
 * Adapts a Knex transaction, or a Knex instance.
 *
 * @example
 * await knex.transaction(async (trx) => {
 *   await stores.finishInTransaction(fromKnex(trx), delivery);
 * });
 */
export function fromKnex(knex: KnexLike): OrmClient {
  checkArgument(hasMethods(knex, "raw", "queryBuilder"), "fromKnex", "a Knex transaction or instance", knex);
  const client = ormClient("Knex", knex, async (statement) => {
    const { pieces, values } = splitAtPlaceholders(statement);
    // Knex takes every question mark for a placeholder, unless it is escaped.
    const text = pieces.map((piece) => piece.replaceAll("?", "\\?")).join("?");
    const result = await knex.raw(text, values);
    return statement.dialect === "mysql" ? firstOf(result) : result;
  });
  return withExits(client, exitsOfNested(knex, "parentTransaction"));
}

/** A TypeORM `EntityManager`, `QueryRunner` or `DataSource`. */
export type TypeOrmLike = {
  query(text: string, values: string[]): PromiseLike<unknown>;
} & ({ getRepository: unknown } | { startTransaction: unknown });

/**
 * Adapts the `EntityManager` or `QueryRunner` of a TypeORM transaction, or a `DataSource`.
 *
 * @example
 * await dataSource.transaction(async (manager) => {
 *   await stores.finishInTransaction(fromTypeOrm(manager), delivery);
 * });
 */
export function fromTypeOrm(manager: TypeOrmLike): OrmClient {
  const isTypeOrm = hasMethods(manager, "getRepository") || hasMethods(manager, "startTransaction");
  const expected = "a TypeORM EntityManager, QueryRunner or DataSource";
  checkArgument(isTypeOrm && hasMethods(manager, "query"), "fromTypeOrm", expected, manager);
  const client = ormClient("TypeORM", manager, ({ text, values }) => manager.query(text, values));
  // Only a `DataSource` has `initialize`. If its `query` is replaced, it may pick a database by who is calling.
  if (!isDriversOwn(manager, "query", "initialize")) return withExits(client, exitsOfTypeOrm(manager));
  return {
    ...client,
    // Each `initialize()` makes a new pool: `master` on PostgreSQL, and `pool` on MySQL.
    get driver() {
      const driver = fieldOf(manager, "driver");
      return fieldOf(driver, "master") ?? fieldOf(driver, "pool");
    },
  };
}

/** A `Sequelize` instance. */
export interface SequelizeLike {
  getDialect(): string;
  query(text: string, options: never): PromiseLike<unknown>;
}

/** A Sequelize transaction. */
export interface SequelizeTransactionLike {
  afterCommit(callback: () => void): unknown;
}

/**
 * Adapts a Sequelize transaction, or a `Sequelize` instance.
 *
 * @example
 * await sequelize.transaction(async (transaction) => {
 *   await stores.finishInTransaction(fromSequelize(transaction), delivery);
 * });
 */
export function fromSequelize(source: SequelizeTransactionLike | SequelizeLike): OrmClient {
  // Null, because with no value Sequelize would join whichever transaction is current.
  const transaction = hasMethods(source, "afterCommit") ? source : null;
  const sequelize = (transaction ? fieldOf(source, "sequelize") : source) as SequelizeLike;
  const expected = "a Sequelize transaction or instance";
  checkArgument(hasMethods(sequelize, "query", "getDialect"), "fromSequelize", expected, source);

  const client = ormClient("Sequelize", source, async ({ dialect, text, values }) => {
    let position = 0;
    const numbered =
      dialect === "mysql" && values.length ? text.replace(/\?/g, () => `$${++position}`) : text;
    // With `bind`, even an empty one, Sequelize would read the schema's dollar quotes as placeholders.
    const bind = values.length ? values : undefined;
    const options = { bind, transaction, type: "RAW", raw: true, plain: false, nest: false, useMaster: true };
    const rows = firstOf(await sequelize.query(numbered, options as never));
    // For an INSERT on MySQL, Sequelize gives the new id in place of rows.
    return typeof rows === "number" ? [] : rows;
  });
  return withExits(client, exitsOfNested(transaction, "parent"));
}
