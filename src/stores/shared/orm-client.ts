import { CallbackError } from "../../support/errors.js";
import { fieldOf, hasMethods } from "../../support/values.js";

/** The databases that an ORM can be adapted for. */
export type SqlDialect = "postgres" | "mysql";

/** An ORM's transaction or root object, as a function of `greatwait-receiver/orm` adapts it. */
export interface OrmClient {
  /** The ORM's name, for error messages. */
  readonly orm: string;
  /** The ORM's own object. Two clients with the same source use the same connections. */
  readonly source: object;
  /** The driver's pool or connection, if the ORM shows it. TypeORM's comes and goes: see `followingDriver`. */
  readonly driver?: unknown;
  /**
   * Runs one statement, and gives its rows as objects: none, if it returns none. Placeholders are `$1` and
   * so on for PostgreSQL, and `?` for MySQL. The database's error has its SQLSTATE in `code` on PostgreSQL,
   * and its number in `errno` on MySQL.
   */
  runSql(dialect: SqlDialect, text: string, values: string[]): Promise<unknown[]>;
  /** Runs `record` in the transaction, which can then commit only if that succeeds. A root object has none. */
  beforeCommit?(record: (transaction: OrmClient) => Promise<void>): Promise<void>;
}

/** Whether a client came from `greatwait-receiver/orm`. */
export const isOrmClient = (client: unknown): client is OrmClient =>
  typeof fieldOf(client, "orm") === "string" && hasMethods(client, "runSql");

/** Gives a getter for what `open` makes of a client. It opens again when an ORM has a new pool. */
export function followingDriver<Opened>(client: unknown, open: () => Opened): () => Opened {
  const poolOf = () => (isOrmClient(client) ? client.driver : undefined);
  let pool = poolOf();
  let opened = open();
  return () => {
    const current = poolOf() ?? pool;
    if (current !== pool) opened = open();
    pool = current;
    return opened;
  };
}

/** ORM objects that could be taken for a driver's. They are told apart only so as to name the cure. */
const ORMS = [
  { name: "Prisma", methods: ["$queryRawUnsafe"], cure: "fromPrisma(tx)" },
  { name: "TypeORM", methods: ["getRepository"], cure: "fromTypeOrm(manager)" },
  { name: "TypeORM", methods: ["startTransaction", "getTable"], cure: "fromTypeOrm(queryRunner)" },
  { name: "Sequelize", methods: ["getQueryInterface"], cure: "fromSequelize(tx)" },
  { name: "Sequelize", methods: ["afterCommit"], cure: "fromSequelize(tx)" },
  { name: "Knex", methods: ["raw", "queryBuilder"], cure: "fromKnex(tx)" },
  { name: "Kysely", methods: ["selectFrom"], cure: "fromKysely(tx)" },
  { name: "Drizzle", methods: ["execute", "selectDistinct"], cure: "fromDrizzle(tx, sql)" },
];

/** Throws `invalid_option`, with the adapter to use, if `client` is an ORM's own object. */
export function refuseUnadaptedOrm(client: unknown, option: string, expected: string): void {
  const orm = ORMS.find(({ methods }) => hasMethods(client, ...methods));
  if (!orm) return;
  const cure = `Wrap it with ${orm.cure} from greatwait-receiver/orm.`;
  throw new CallbackError(
    "invalid_option",
    `${option} must be ${expected}, not a ${orm.name} object. ${cure}`,
  );
}
