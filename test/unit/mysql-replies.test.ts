// Whatever a client returns or throws, short of the exact reply, no handler runs and no 200 is given.
import { EventEmitter } from "node:events";
import fc from "fast-check";
import { describe, expect, it } from "vitest";
import { createCallbackReceiver } from "../../src/index.js";
import { createMysqlCallbackStores, mysqlCallbackSchema } from "../../src/stores/mysql/index.js";
import {
  fromDrizzle,
  fromKnex,
  fromKysely,
  fromPrisma,
  fromSequelize,
  fromTypeOrm,
} from "../../src/stores/orm/index.js";
import { signCallback } from "../../src/testing/index.js";

const key = { id: "key_test", secret: "mysql-replies-secret" };
const NOW = 1_800_000_000_000;
const HEADER = { affectedRows: 2 };
const unused = () => {};

/** Has the shape of mysql2's callback pool. Its one connection answers with `config.answer`. */
class Pool extends EventEmitter {
  constructor({ config }) {
    super();
    this.config = config;
  }
  getConnection(done) {
    const query = ({ sql }, reply) =>
      this.config.answer(sql).then(
        (result) => reply(null, result),
        (error) => reply(error || "failed"),
      );
    done(null, { query, release: unused, destroy: unused });
  }
  query() {}
  promise() {}
  end() {}
}

const sqlTag = Object.assign((pieces) => pieces.join("?"), { raw: unused, join: unused });
const asMysql2 = (rows) => [rows ?? HEADER, undefined];

/** By name: how to make a client from `answer(text)`, and the reply that carries some rows, or none for a write. */
const CLIENTS = {
  "a mysql2 pool": {
    make: (answer) => new Pool({ config: { answer, connectionConfig: { clientFlags: 0 } } }),
    replyOf: (rows, text) => (text.includes(";") ? [HEADER, rows ?? HEADER] : (rows ?? HEADER)),
  },
  "a wrapper": { make: (query) => ({ query }), replyOf: asMysql2 },
  Prisma: { make: (answer) => fromPrisma({ $queryRawUnsafe: answer }), replyOf: (rows) => rows ?? [] },
  Drizzle: { make: (execute) => fromDrizzle({ execute, select: unused }, sqlTag), replyOf: asMysql2 },
  Kysely: {
    make: (answer) => fromKysely({ executeQuery: ({ sql }) => answer(sql) }),
    replyOf: (rows) => ({ rows: rows ?? [] }),
  },
  Knex: { make: (raw) => fromKnex({ raw, queryBuilder: unused }), replyOf: asMysql2 },
  TypeORM: {
    make: (query) => fromTypeOrm({ query, getRepository: unused }),
    replyOf: (rows) => rows ?? HEADER,
  },
  Sequelize: {
    make: (query) => fromSequelize({ query, getDialect: unused }),
    replyOf: (rows) => (rows ? [rows, rows] : [0, 2]),
  },
};

const isRead = (text) => text.includes("SELECT CONCAT_WS");
const isSwap = (text) => text.includes("new_version");

// A new callback reads three rows: the run's commit, the run and the delivery.
const ABSENT = [1, 2, 3].map((place) => ({ line: `${place} ${NOW} 1` }));
const FINISHED = [1, 2, 3].map((place) => ({ line: `${place} ${NOW} 1 7 1 0 ${NOW + 1000} 0` }));

/** Delivers once to an empty table. `fault` answers the statements that `isTarget` picks. */
async function deliver({ make, replyOf }, isTarget, fault) {
  const answer = async (text) =>
    isTarget(text) ? fault(text) : replyOf(isRead(text) ? ABSENT : undefined, text);
  let runs = 0;
  const receive = createCallbackReceiver({
    ...createMysqlCallbackStores({ client: make(answer) }),
    resolveKey: () => key.secret,
    handler: () => void runs++,
  });
  const { status } = await receive(await signCallback({ key }));
  return { status, runs };
}

const anything = fc.anything({
  withBigInt: true,
  withTypedArray: true,
  withDate: true,
  withNullPrototype: true,
});

const damagedRow = (row) =>
  fc.oneof(
    anything,
    fc
      .constantFrom(
        ` ${row.line}`,
        `${row.line}\n`,
        `${row.line} 1`,
        row.line.replace(" ", ","),
        row.line.slice(2),
      )
      .map((line) => ({ line })),
    fc.constantFrom({ line: Buffer.from(row.line) }, { line: [row.line] }, { ...row, more: 1 }, row.line),
  );

/** Rows that are nearly those of an empty table, or of a finished run. */
const nearMisses = fc.constantFrom(ABSENT, FINISHED).chain((rows) =>
  fc.oneof(
    fc.subarray(rows, { maxLength: 2 }),
    fc.constantFrom([...rows, rows[0]], [rows[0], rows[0], rows[2]], [rows]),
    fc.nat(2).chain((index) => damagedRow(rows[index]).map((row) => rows.with(index, row))),
  ),
);

const holdsAnArray = (value) => [value, value?.[0], value?.rows].some(Array.isArray);
const REFUSED = { status: 503, runs: 0 };
const runs = { seed: 1, numRuns: 60 };

describe.each(Object.entries(CLIENTS))("%s", (_, client) => {
  const check = (arbitrary, isTarget, fault) =>
    fc.assert(
      fc.asyncProperty(arbitrary, async (value) => {
        expect(await deliver(client, isTarget, (text) => fault(value, text))).toEqual(REFUSED);
      }),
      runs,
    );

  it("runs the handler, or finds it finished, on the exact replies", async () => {
    expect(await deliver(client, () => false)).toEqual({ status: 200, runs: 1 });
    expect(await deliver(client, isRead, (text) => client.replyOf(FINISHED, text))).toEqual({
      status: 200,
      runs: 0,
    });
  });

  it("refuses any other reply to a read", () => check(anything, isRead, (value) => value));

  it("refuses rows that are nearly right", () => check(nearMisses, isRead, client.replyOf));

  it("refuses any other reply to a write", async () => {
    await check(
      anything.filter((value) => !holdsAnArray(value)),
      isSwap,
      (value) => value,
    );
    await check(fc.array(anything, { minLength: 1 }), isSwap, client.replyOf);
  });

  it.each([
    ["a read", isRead],
    ["a write", isSwap],
  ])("refuses whatever %s throws", (_, isTarget) =>
    check(anything, isTarget, (value) => Promise.reject(value)),
  );
});

describe("options", () => {
  const client = { query: unused };

  it.each([
    [undefined, "client must be from mysql2/promise, not undefined"],
    [{ client: "mysql://localhost" }, "client must be from mysql2/promise, not string"],
    [{ client: Promise.resolve(client) }, "not Promise"],
    [{ client, database: "a`b" }, "database must be"],
    [{ client, tablePrefix: "a b" }, "tablePrefix must be"],
    [{ client, createTables: "false" }, "createTables must be a boolean"],
  ])("refuses %o", (options, message) => {
    expect(() => createMysqlCallbackStores(options)).toThrow(message);
  });

  it("names the table in the schema", () => {
    expect(mysqlCallbackSchema({ database: "jobs", tablePrefix: "gw_" })).toContain("`jobs`.`gw_claims_v1`");
  });

  it.each(["x".repeat(2500), "\ud800"])("refuses an id that the table cannot hold whole", async (id) => {
    const claim = { id, owner: "owner", leaseMs: 1, retainMs: 1 };
    await expect(createMysqlCallbackStores({ client }).replay.claim(claim)).rejects.toThrow(
      "A claim's id must be",
    );
  });

  it("asks for Drizzle's sql tag", () => {
    expect(() => fromDrizzle({ execute: unused, select: unused })).toThrow("second argument of fromDrizzle");
  });
});
