import { readFileSync } from "node:fs";
import { beforeAll, describe, expect, it } from "vitest";
import { createPostgresCallbackStores, postgresCallbackSchema } from "../../../../dist/postgres.js";
import { checkCallbackStores } from "../../../../dist/testing.js";
import { startPostgres } from "../../support/servers.js";
import { claimOn, receiverOn, useServer } from "../harness.js";
import { inTransaction, openPool } from "./backend.js";
import { column, fixture, range, tally, useConnection, useDatabase, usePool } from "./support.js";

const server = useServer(startPostgres);

beforeAll(async () => {
  const admin = await openPool(server.port);
  await admin.query("CREATE ROLE app LOGIN; CREATE ROLE anon; CREATE ROLE authenticated");
  await admin.end();
});

const RELEASE = fixture("format-v1/postgres.sql");
const GRANT_TO_APP =
  "GRANT SELECT, INSERT, UPDATE, DELETE ON greatwait_claims_v1, greatwait_commits_v1 TO app";

const claim = (client, id, options) =>
  createPostgresCallbackStores({ client, ...options }).occurrences.claim(claimOn(id));

const schemasWithTables = (admin) =>
  column(admin, "SELECT schemaname FROM pg_tables WHERE tablename = 'greatwait_claims_v1' ORDER BY 1");

const functions = (admin) =>
  column(admin, "SELECT proname FROM pg_proc WHERE proname LIKE 'greatwait%' ORDER BY 1");

/** Delivers an occurrence twice to a handler that records its run in a transaction. */
async function deliverTwice(client, options) {
  const stores = createPostgresCallbackStores({ client, ...options });
  const handler = (delivery) => inTransaction(client, (tx) => stores.finishInTransaction(tx, delivery));
  const { deliver } = receiverOn(stores, { handler });
  const id = `occ_${crypto.randomUUID()}`;
  return [await deliver(id), await deliver(id)];
}
const ONCE = ["handled", "duplicate_run"];

describe("a new install", () => {
  it("outlives a reset of the public schema, and a change of search path", async () => {
    const { database, admin } = await useDatabase(server);
    await createPostgresCallbackStores({ client: admin }).occurrences.finish(claimOn("a"));
    await admin.query("DROP SCHEMA public CASCADE; CREATE SCHEMA public; CREATE SCHEMA other");

    const client = await usePool(server, { database, options: "-c search_path=other" });
    expect(await claim(client, "a")).toBe("finished");
    expect(await schemasWithTables(admin)).toEqual(["greatwait"]);
  });

  it("goes in the schema that is named, and refuses a name that is not plain", async () => {
    const { admin } = await useDatabase(server);
    expect(await deliverTwice(admin, { schema: "My-Jobs" })).toEqual(ONCE);
    expect(await deliverTwice(admin, { schema: "user" })).toEqual(ONCE);
    expect(await schemasWithTables(admin)).toEqual(["My-Jobs", "user"]);
    for (const schema of ["", 'a"b', "a'b", "a.b", "$schema$", "pg_temp", "x".repeat(64), 7, null]) {
      expect(() => createPostgresCallbackStores({ client: admin, schema })).toThrow(/^schema must be/);
      expect(() => postgresCallbackSchema({ schema })).toThrow(/^schema must be/);
    }
  });

  it("can be made by ten instances at once", async () => {
    const { database } = await useDatabase(server);
    const clients = await Promise.all(range(10).map(() => useConnection(server, { database })));
    const answers = await Promise.all(clients.map((client) => claim(client, "a")));
    expect(tally(answers)).toEqual({ claimed: 1, busy: 9 });
  });

  it("is not made by inspect or running", async () => {
    const { admin } = await useDatabase(server);
    const stores = createPostgresCallbackStores({ client: admin });
    expect(await stores.inspect("occ_a")).toMatchObject({ state: "unknown" });
    expect(await stores.running()).toEqual([]);
    expect(await schemasWithTables(admin)).toEqual([]);
  });

  it("tells a role that may not create the schema the cure, and works once that is applied", async () => {
    const { database, admin } = await useDatabase(server);
    await admin.query("GRANT CREATE ON SCHEMA public TO app");
    const client = await usePool(server, { database, user: "app" });
    const { deliver, events } = receiverOn(createPostgresCallbackStores({ client }));
    expect(await deliver("occ_a")).toBe("store_unavailable");

    const [cure] = /CREATE SCHEMA .* <this role>/.exec(events[0].error.message);
    await admin.query(cure.replace("<this role>", "app"));
    expect(await deliver("occ_a")).toBe("handled");
  });

  it("made by a migration needs only the rights that the error names", async () => {
    const { database, admin } = await useDatabase(server);
    const client = await usePool(server, { database, user: "app" });
    await expect(claim(client, "a", { createTables: false })).rejects.toThrow(/postgresCallbackSchema\(\)/);
    await admin.query(postgresCallbackSchema());
    await expect(claim(client, "a")).rejects.toThrow(/Grant it SELECT, .* EXECUTE .* USAGE/);

    await admin.query(`GRANT USAGE ON SCHEMA greatwait TO app;
      GRANT SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA greatwait TO app;
      GRANT EXECUTE ON ALL FUNCTIONS IN SCHEMA greatwait TO app`);
    expect(await deliverTwice(client, { createTables: false })).toEqual(ONCE);
  });

  it("leaves a migration's own settings as they were", async () => {
    const client = await useConnection(server, { database: (await useDatabase(server)).database });
    const settings = () =>
      column(client, "SELECT current_setting('search_path') || current_setting('lock_timeout')");
    await client.query("BEGIN");
    const before = await settings();
    await client.query(postgresCallbackSchema());
    expect(await settings()).toEqual(before);
  });

  it("is opened as release 0.2 stored it, whose function is never changed under the same name", async () => {
    const [stored, fresh] = [await useDatabase(server), await useDatabase(server)];
    await stored.admin.query(fixture("format-v1/postgres-0.2.sql"));
    await fresh.admin.query(postgresCallbackSchema());
    const source = async ({ admin }) => {
      const [text] = await column(
        admin,
        "SELECT pg_get_functiondef('greatwait.greatwait_apply_v2'::regproc)",
      );
      return text.replace(/--.*/g, "").replace(/\s+/g, " ");
    };
    expect(await source(fresh)).toBe(await source(stored));

    const answers = ["occ_automatic", "occ_committed", "occ_leased"].map((id) => claim(stored.admin, id));
    expect(await Promise.all(answers)).toEqual(["finished", "finished", "busy"]);
  });
});

describe("the tables of release 0.1", () => {
  async function useRelease() {
    const opened = await useDatabase(server);
    await opened.admin.query(`${RELEASE}; ${GRANT_TO_APP}`);
    return { ...opened, app: await usePool(server, { database: opened.database, user: "app" }) };
  }

  it("stay in use, and gain the new function beside the old", async () => {
    const { admin } = await useRelease();
    expect(await claim(admin, "occ_automatic")).toBe("finished");
    expect(await deliverTwice(admin)).toEqual(ONCE);
    expect(await schemasWithTables(admin)).toEqual(["public"]);
    expect(await functions(admin)).toEqual(["greatwait_apply_v1", "greatwait_apply_v2"]);
  });

  it("can be inspected and listed before any upgrade", async () => {
    const stores = createPostgresCallbackStores({ client: (await useRelease()).app });
    expect(await stores.inspect("occ_committed")).toMatchObject({
      state: "finished",
      automaticFinished: true,
    });
    expect(await stores.inspect("occ_redelivered", { namespace: "tenant" })).toMatchObject({
      redeliveryFinished: 10,
    });
    expect(await stores.running()).toMatchObject([
      { occurrenceId: "occ_leased", lease: { holder: "unknown" } },
    ]);
  });

  it.each([
    ["createTables: false", "admin", { createTables: false }],
    ["a role that may not change them", "app", {}],
  ])("keep working unchanged with %s", async (_, role, options) => {
    const opened = await useRelease();
    expect(await claim(opened[role], "occ_committed", options)).toBe("finished");
    expect(await deliverTwice(opened[role], options)).toEqual(ONCE);
    expect(await functions(opened.admin)).toEqual(["greatwait_apply_v1"]);
  });

  it("keep working when an open transaction is in the way of the upgrade", async () => {
    const { database, admin } = await useRelease();
    const operator = await useConnection(server, { database });
    await operator.query("BEGIN; DELETE FROM greatwait_claims_v1 WHERE id = 'run:occ_leased'");
    expect(await claim(admin, "occ_automatic")).toBe("finished");
  });

  it("are upgraded by a migration, after which the application's role can call both functions", async () => {
    const { admin, app } = await useRelease();
    await admin.query(postgresCallbackSchema());
    const stores = createPostgresCallbackStores({ client: app, createTables: false });
    expect((await checkCallbackStores(stores)).length).toBeGreaterThan(30);
    const oldClaim =
      "SELECT greatwait_apply_v1('claim', true, '{run:occ_automatic}', '{o}', '{1000}', '{0}', '{f}')";
    expect(await column(app, oldClaim)).toEqual(["f"]);
  });

  it("can be moved to the stores' own schema as the manual says", async () => {
    const { admin } = await useRelease();
    await claim(admin, "upgrades");
    const manual = readFileSync(new URL("../../../../docs/stores/postgres.md", import.meta.url), "utf8");
    await admin.query(/CREATE SCHEMA greatwait;[^`]+/.exec(manual)[0]);

    expect(await claim(admin, "occ_committed")).toBe("finished");
    expect(await deliverTwice(admin)).toEqual(ONCE);
    expect(await schemasWithTables(admin)).toEqual(["greatwait"]);
  });

  it("are not replaced by empty ones when they leave the search path", async () => {
    const { database, admin } = await useRelease();
    const client = await usePool(server, { database, options: "-c search_path=elsewhere" });
    await expect(claim(client, "occ_automatic")).rejects.toThrow(
      /not on the search path. Set the schema option/,
    );
    await expect(client.query(postgresCallbackSchema())).rejects.toThrow(/not on the search path/);
    expect(await claim(client, "occ_automatic", { schema: "public" })).toBe("finished");
    expect(await schemasWithTables(admin)).toEqual(["public"]);
  });
});

describe("PUBLIC, anon and authenticated", () => {
  const GRANT_BY_DEFAULT = ["TABLES", "FUNCTIONS"]
    .map((kind) => `ALTER DEFAULT PRIVILEGES GRANT ALL ON ${kind} TO PUBLIC, anon, authenticated, app`)
    .join(";");

  const openObjects = (admin) =>
    column(
      admin,
      `SELECT role || ' ' || name FROM unnest('{public,anon,authenticated}'::name[]) role, LATERAL (
        SELECT relname FROM pg_class WHERE relname LIKE 'greatwait%' AND relkind = 'r'
          AND has_table_privilege(role, oid, 'SELECT, INSERT, UPDATE, DELETE, TRUNCATE, REFERENCES, TRIGGER')
        UNION ALL
        SELECT proname FROM pg_proc WHERE proname LIKE 'greatwait%' AND has_function_privilege(role, oid, 'EXECUTE')
      ) objects (name)`,
    );

  it.each([
    ["a new install", "", {}],
    ["a new install in public", "", { schema: "public" }],
    [
      "a function that was opened later",
      `${postgresCallbackSchema()}; GRANT EXECUTE ON FUNCTION greatwait.greatwait_apply_v2 TO anon`,
      {},
    ],
    ["the tables of 0.1", RELEASE, {}],
    ["the tables of 0.1, with createTables: false", RELEASE, { createTables: false }],
    [
      "a later grant",
      `${postgresCallbackSchema()}; GRANT INSERT ON greatwait.greatwait_commits_v1 TO anon`,
      {},
    ],
  ])("are left no right on %s, and the application's role keeps its own", async (_, before, options) => {
    const { database, admin } = await useDatabase(server);
    await admin.query(`${GRANT_BY_DEFAULT}; ${before}`);
    expect((await openObjects(admin)).length > 0).toBe(before !== "");

    expect(await claim(admin, "a", options)).toBe("claimed");
    expect(await openObjects(admin)).toEqual([]);
    expect(await deliverTwice(await usePool(server, { database, user: "app" }), options)).toEqual(ONCE);
  });

  it("lose the functions without taking them from a role that writes through pg_write_all_data", async () => {
    const { database, admin } = await useDatabase(server);
    await admin.query(`${RELEASE}; CREATE ROLE writer LOGIN IN ROLE pg_read_all_data, pg_write_all_data`);
    await admin.query(postgresCallbackSchema());
    expect(await openObjects(admin)).toEqual([]);
    expect(await deliverTwice(await usePool(server, { database, user: "writer" }))).toEqual(ONCE);
  });

  it("stop a role that cannot revoke their rights, with the one step that cures it", async () => {
    const { database, admin } = await useDatabase(server);
    await admin.query(`${GRANT_BY_DEFAULT}; ${RELEASE}`);
    const app = await usePool(server, { database, user: "app" });
    await expect(claim(app, "a")).rejects.toThrow(/anon .* postgresCallbackSchema\(\) as the tables' owner/);

    await admin.query(postgresCallbackSchema());
    expect(await deliverTwice(app)).toEqual(ONCE);
  });
});
