// Each ORM behind one shape. `open(database)` gives `{ root, adapt, transaction, nested, run, close }`, where
// `transaction(work)` and `nested(tx, work)` pass `work` the ORM's own transaction, and `run(tx, text)` runs SQL in it.
import { drizzle as drizzleOnMysql } from "drizzle-orm/mysql2";
import { drizzle as drizzleOnPg } from "drizzle-orm/node-postgres";
import { drizzle as drizzleOnPostgresJs } from "drizzle-orm/postgres-js";
import { sql } from "drizzle-orm/sql";
import createKnex from "knex";
import { CompiledQuery, Kysely, MysqlDialect, PostgresDialect } from "kysely";
import mysql from "mysql2";
import pg from "pg";
import postgres from "postgres";
import { Sequelize } from "sequelize";
import { DataSource } from "typeorm";
import {
  fromDrizzle,
  fromKnex,
  fromKysely,
  fromPrisma,
  fromSequelize,
  fromTypeOrm,
} from "../../../../dist/orm.js";

/** Every pool has this many connections, so that a test can fill it. */
export const POOL_SIZE = 4;

const openPool = ({ isMysql, address }) =>
  isMysql
    ? mysql.createPool({ ...address, connectionLimit: POOL_SIZE })
    : new pg.Pool({ ...address, max: POOL_SIZE });

const onDrizzle = (db, close) => ({
  root: db,
  adapt: (tx) => fromDrizzle(tx, sql),
  transaction: (work) => db.transaction(work),
  nested: (tx, work) => tx.transaction(work),
  run: (tx, text) => tx.execute(sql.raw(text)),
  close,
});

/** By name: how to open each ORM. */
export const ORMS = {
  async Prisma({ isMysql, address, prismaModule }) {
    const { PrismaClient } = await import(prismaModule);
    const adapter = isMysql
      ? new (await import("@prisma/adapter-mariadb")).PrismaMariaDb({
          ...address,
          connectionLimit: POOL_SIZE,
        })
      : new (await import("@prisma/adapter-pg")).PrismaPg({ ...address, max: POOL_SIZE });
    const prisma = new PrismaClient({ adapter, transactionOptions: { maxWait: 30_000, timeout: 30_000 } });
    return {
      root: prisma,
      adapt: fromPrisma,
      transaction: (work) => prisma.$transaction(work),
      nested: (tx, work) => tx.$transaction(work),
      run: (tx, text) => tx.$executeRawUnsafe(text),
      close: () => prisma.$disconnect(),
    };
  },
  Drizzle(database) {
    const pool = database.isMysql ? openPool(database).promise() : openPool(database);
    return onDrizzle(database.isMysql ? drizzleOnMysql(pool) : drizzleOnPg(pool), () => pool.end());
  },
  Kysely(database) {
    const Dialect = database.isMysql ? MysqlDialect : PostgresDialect;
    const db = new Kysely({ dialect: new Dialect({ pool: openPool(database) }) });
    return {
      root: db,
      adapt: fromKysely,
      transaction: (work) => db.transaction().execute(work),
      async nested(trx, work) {
        await trx.executeQuery(CompiledQuery.raw("SAVEPOINT nested"));
        await work(trx).catch(async (error) => {
          await trx.executeQuery(CompiledQuery.raw("ROLLBACK TO SAVEPOINT nested"));
          throw error;
        });
        await trx.executeQuery(CompiledQuery.raw("RELEASE SAVEPOINT nested"));
      },
      run: (trx, text) => trx.executeQuery(CompiledQuery.raw(text)),
      close: () => db.destroy(),
    };
  },
  Knex({ isMysql, address }) {
    const knex = createKnex({
      client: isMysql ? "mysql2" : "pg",
      connection: address,
      pool: { max: POOL_SIZE },
    });
    return {
      root: knex,
      adapt: fromKnex,
      transaction: (work) => knex.transaction(work),
      nested: (trx, work) => trx.transaction(work),
      run: (trx, text) => trx.raw(text),
      close: () => knex.destroy(),
    };
  },
  async TypeORM({ isMysql, address: { user, ...address } }) {
    const type = isMysql ? "mysql" : "postgres";
    const dataSource = await new DataSource({
      type,
      ...address,
      username: user,
      poolSize: POOL_SIZE,
    }).initialize();
    return {
      root: dataSource,
      adapt: fromTypeOrm,
      transaction: (work) => dataSource.transaction(work),
      nested: (manager, work) => manager.transaction(work),
      run: (manager, text) => manager.query(text),
      close: () => dataSource.destroy(),
    };
  },
  Sequelize({ isMysql, address: { user, ...address } }) {
    const dialect = isMysql ? "mysql" : "postgres";
    const sequelize = new Sequelize({
      dialect,
      ...address,
      username: user,
      pool: { max: POOL_SIZE },
      logging: false,
    });
    return {
      root: sequelize,
      adapt: fromSequelize,
      transaction: (work) => sequelize.transaction(work),
      nested: (transaction, work) => sequelize.transaction({ transaction }, work),
      run: (transaction, text) => sequelize.query(text, { transaction }),
      close: () => sequelize.close(),
    };
  },
};

/** Drizzle's other PostgreSQL driver, whose rows have another shape. */
export function drizzleWithPostgresJs({ address }) {
  const client = postgres({ ...address, max: POOL_SIZE, onnotice() {} });
  return onDrizzle(drizzleOnPostgresJs(client), () => client.end());
}
