// Compiled by orm.test.ts, never run.
import { sql } from "drizzle-orm";
import type { MySql2Database } from "drizzle-orm/mysql2";
import type { NodePgDatabase } from "drizzle-orm/node-postgres";
import type { PostgresJsDatabase } from "drizzle-orm/postgres-js";
import type { Knex } from "knex";
import type { Kysely } from "kysely";
import type { Pool } from "mysql2/promise";
import type { Sequelize } from "sequelize";
import type { DataSource } from "typeorm";
import type { CallbackDelivery } from "../../../../src/index.js";
import { createMysqlCallbackStores } from "../../../../src/stores/mysql/index.js";
import {
  fromDrizzle,
  fromKnex,
  fromKysely,
  fromPrisma,
  fromSequelize,
  fromTypeOrm,
  type OrmClient,
} from "../../../../src/stores/orm/index.js";
import { createPostgresCallbackStores } from "../../../../src/stores/postgres/index.js";
import type { PrismaClient } from "./.scratch/postgresql/client/client.ts";

declare const delivery: CallbackDelivery;
declare const prisma: PrismaClient;
declare const drizzleOnPg: NodePgDatabase;
declare const drizzleOnPostgresJs: PostgresJsDatabase;
declare const drizzleOnMysql: MySql2Database;
declare const kysely: Kysely<{ charges: { cents: number } }>;
declare const knex: Knex;
declare const dataSource: DataSource;
declare const sequelize: Sequelize;
declare const pool: Pool;

async function use(client: OrmClient): Promise<void> {
  await createPostgresCallbackStores({ client }).finishInTransaction(client, delivery);
  await createMysqlCallbackStores({ client }).finishInTransaction(client, delivery);
}

use(fromPrisma(prisma));
use(fromPrisma(prisma.$extends({})));
prisma.$transaction((tx) => use(fromPrisma(tx)));

use(fromDrizzle(drizzleOnPg, sql));
use(fromDrizzle(drizzleOnPostgresJs, sql));
use(fromDrizzle(drizzleOnMysql, sql));
drizzleOnPg.transaction((tx) => use(fromDrizzle(tx, sql)));
drizzleOnPostgresJs.transaction((tx) => use(fromDrizzle(tx, sql)));
drizzleOnMysql.transaction((tx) => use(fromDrizzle(tx, sql)));

use(fromKysely(kysely));
kysely.transaction().execute((trx) => use(fromKysely(trx)));
use(fromKysely(await kysely.startTransaction().execute()));

use(fromKnex(knex));
knex.transaction((trx) => use(fromKnex(trx)));

use(fromTypeOrm(dataSource));
use(fromTypeOrm(dataSource.createQueryRunner()));
dataSource.transaction((manager) => use(fromTypeOrm(manager)));

use(fromSequelize(sequelize));
sequelize.transaction((transaction) => use(fromSequelize(transaction)));

createMysqlCallbackStores({ client: pool }).finishInTransaction(await pool.getConnection(), delivery);

// @ts-expect-error Another ORM's object.
fromPrisma(knex);
// @ts-expect-error Another ORM's object.
fromDrizzle(kysely, sql);
// @ts-expect-error The tag is missing.
fromDrizzle(drizzleOnPg);
// @ts-expect-error Another ORM's object.
fromKysely(prisma);
// @ts-expect-error Another ORM's object.
fromKnex(dataSource);
// @ts-expect-error A driver's pool.
fromTypeOrm(pool);
// @ts-expect-error Another ORM's object.
fromSequelize(dataSource);
// @ts-expect-error It is not adapted.
createMysqlCallbackStores({ client: prisma });
