import { AsyncLocalStorage } from "node:async_hooks";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, it, onTestFinished } from "vitest";
import { createMongoCallbackStores } from "../../../../dist/mongodb.js";
import { checkCallbackStores } from "../../../../dist/testing.js";
import { until } from "../../support/processes.js";
import { claimOn, receiverOn, redelivery, useServer, useStores } from "../harness.js";
import { expectFixtureToOpen } from "../record/fixture.js";
import { typeErrors } from "../record/types.js";
import { startMongo } from "./backend.js";

const ID = "occ_00000001";
const FIXTURE = new URL("../../../fixtures/format-v1/mongodb.json", import.meta.url);

// The long form is LARGE_STORE=1000000.
const LARGE_STORE = Number(process.env.LARGE_STORE ?? 20_000);

const server = useServer(startMongo);

/** Stores, their collection, and every command that their client has sent. */
async function watched(clientOptions = {}, driver = "mongodb") {
  const opened = await useStores(server, driver, {
    clientOptions: { ...clientOptions, monitorCommands: true },
  });
  const commands = [];
  opened.client.on("commandStarted", ({ command }) => commands.push(command));
  return { ...opened, commands, claims: opened.database.collection(`${opened.prefix}claims`) };
}

const nameOf = (command) => Object.keys(command)[0];

/** Has the server fail commands until the test ends. */
async function failCommands(client, mode, data) {
  const configure = (fields) => client.db("admin").command({ configureFailPoint: "failCommand", ...fields });
  await configure({ mode, data });
  onTestFinished(() => configure({ mode: "off" }));
}

describe("clients", () => {
  it.each(["mongodb 7", "mongodb 6"])("passes the conformance suite through %s", async (driver) => {
    const { stores } = await useStores(server, driver);
    await expect(checkCallbackStores(stores)).resolves.not.toHaveLength(0);
  });

  it("works on a standalone server", async () => {
    const standalone = await startMongo({ standalone: true });
    onTestFinished(standalone.stop);
    const { stores } = await useStores(standalone, "mongodb");
    const { deliver } = receiverOn(stores);
    expect([await deliver(ID), await deliver(ID)]).toEqual(["handled", "duplicate_run"]);
    expect(await stores.inspect(ID)).toMatchObject({ state: "finished" });
  });

  it.each(["mongodb", "mongodb 7", "mongodb 6"])("ignores weak or odd defaults of %s", async (driver) => {
    const defaults = {
      w: 0,
      readPreference: "secondary",
      readConcernLevel: "available",
      promoteValues: false,
    };
    const { stores, commands } = await watched(defaults, driver);
    const { deliver } = receiverOn(stores);
    expect([await deliver(ID), await deliver(ID)]).toEqual(["handled", "duplicate_run"]);

    for (const command of commands.filter((one) => nameOf(one) !== "createIndexes")) {
      expect(command.$readPreference?.mode ?? "primary").toMatch(/^primary/);
      if (command.update) expect(command.writeConcern).toEqual({ w: "majority", j: true });
      else expect(command.readConcern.level).toBe("majority");
    }
  });

  it("refuses what is not a database, and says what to pass", async () => {
    const { client, database, connection } = await useStores(server, "Mongoose");
    const creating = (options) => () => createMongoCallbackStores(options);
    expect(creating({ database: client })).toThrow("pass client.db()");
    expect(creating({ database: connection })).toThrow("pass connection.db");
    expect(creating({ database: undefined })).toThrow("only once it has connected");
    expect(creating({ database: database.collection("claims") })).toThrow("not Collection");
    expect(creating({ database, collection: "$cmd" })).toThrow("collection must be");
    expect(creating({ database, createIndexes: "false" })).toThrow("createIndexes must be");
  });

  it("calls a wrapper in each caller's own context", async () => {
    const { client } = await watched();
    const tenant = new AsyncLocalStorage();
    const command = (...args) => client.db(tenant.getStore()).command(...args);
    const { deliver } = receiverOn(createMongoCallbackStores({ database: { databaseName: "any", command } }));
    const names = ["a", "b", "c"];
    await Promise.all(names.map((name) => tenant.run(name, deliver, `occ_${name}`)));
    for (const name of names) {
      const runs = client.db(name).collection("greatwait_claims_v1").find({ _id: /^run:/ });
      expect(await runs.toArray()).toMatchObject([{ _id: `run:occ_${name}`, automaticFinished: true }]);
    }
  });

  it("finds nothing when a query gives no document, as a router's does for a new database", async () => {
    const command = async () => ({ ok: 1, cursor: { firstBatch: [] } });
    const stores = createMongoCallbackStores({ database: { databaseName: "new", command } });
    expect(await stores.inspect(ID)).toMatchObject({ state: "unknown" });
    expect(await stores.running()).toEqual([]);
  });

  it("gives the cure to a user who may not create indexes", async () => {
    const { stores, client } = await watched();
    await failCommands(client, "alwaysOn", { failCommands: ["createIndexes"], errorCode: 13 });
    await expect(stores.occurrences.claim(claimOn(ID))).rejects.toThrow("createIndexes: false");
  });

  it("creates no index when told not to", async () => {
    const { stores, database, prefix } = await useStores(server, "mongodb", {
      options: { createIndexes: false },
    });
    expect(await receiverOn(stores).deliver(ID)).toBe("handled");
    expect(await database.collection(`${prefix}claims`).indexes()).toMatchObject([{ name: "_id_" }]);
  });
});

describe("cost", () => {
  it("sends three updates for a new callback, and one read beside the second", async () => {
    const { stores, commands, client } = await watched();
    const { deliver, sign, receive } = receiverOn(stores);
    // Two connections, so that a command need not wait for one.
    await Promise.all([deliver("occ_first"), client.db().command({ ping: 1 })]);
    const steps = [];
    client
      .on("commandStarted", () => steps.push("sent"))
      .on("commandSucceeded", () => steps.push("answered"));

    commands.length = 0;
    const request = await sign(ID);
    await receive(request);
    expect(commands.map(nameOf)).toEqual(["update", "update", "find", "update"]);
    expect(steps.join(" ")).toBe("sent answered sent sent answered answered sent answered");

    commands.length = 0;
    await receive(request);
    expect(commands.map(nameOf)).toEqual(["update", "aggregate"]);
  });

  it("takes two round trips for a replay, and four for a retry of finished work", async () => {
    const { stores, client } = await watched();
    const { deliver, sign, receive } = receiverOn(stores);
    const request = await sign(ID);
    // Two connections, so that a command need not wait for one.
    await Promise.all([receive(request), client.db().command({ ping: 1 })]);
    let unanswered = 0;
    let roundTrips = 0;
    client
      .on("commandStarted", () => {
        if (unanswered++ === 0) roundTrips++;
      })
      .on("commandSucceeded", () => unanswered--);

    expect(await receive(request)).toMatchObject({ body: '{"code":"duplicate_delivery"}' });
    expect(roundTrips).toBe(2);
    roundTrips = 0;
    expect(await deliver(ID)).toBe("duplicate_run");
    expect(roundTrips).toBe(4);
  });

  it("sends the claims of one turn together", async () => {
    const { stores, commands } = await watched();
    await stores.occurrences.claim(claimOn("occ_first"));
    commands.length = 0;
    const claims = Array.from({ length: 64 }, (_, index) =>
      stores.occurrences.claim(claimOn(`occ_${index}`)),
    );
    expect(new Set(await Promise.all(claims))).toEqual(new Set(["claimed"]));
    expect(commands.map(nameOf)).toEqual(["update", "find"]);
  });

  it(`reads only what it reports among ${LARGE_STORE} finished runs`, { timeout: 600_000 }, async () => {
    const { stores, claims, database } = await watched();
    await stores.occurrences.claim(claimOn("occ_newer", { owner: "1767500000002@web-2:2@b" }));
    await stores.occurrences.claim(claimOn("occ_older", { owner: "1767500000001@web-1:1@a" }));
    const finished = await claims.findOne({ _id: "run:occ_older" }, { projection: { owner: 0 } });
    for (let start = 0; start < LARGE_STORE; start += 10_000) {
      const facts = { ...finished, automaticFinished: true, retainUntil: 1e14, leaseUntil: 0 };
      await claims.insertMany(
        Array.from({ length: 10_000 }, (_, n) => ({ ...facts, _id: `run:occ_${start + n}` })),
      );
    }
    const examined = async () => {
      const { scanned, scannedObjects } = (await database.admin().serverStatus()).metrics.queryExecutor;
      return scanned + scannedObjects;
    };

    const before = await examined();
    const running = await stores.running();
    expect(running.map(({ occurrenceId }) => occurrenceId)).toEqual(["occ_older", "occ_newer"]);
    expect(await stores.running({ limit: 1 })).toMatchObject([{ lease: { holder: "web-1:1" } }]);
    expect(await stores.inspect("occ_77")).toMatchObject({ state: "finished" });
    expect((await examined()) - before).toBeLessThan(100);
  });
});

describe("contention", () => {
  it("retries a write conflict", async () => {
    const { stores, client } = await watched();
    await failCommands(client, { times: 3 }, { failCommands: ["update"], errorCode: 112 });
    expect(await receiverOn(stores).deliver(ID)).toBe("handled");
  });

  it("gives up on conflicts that never end", async () => {
    const { stores, client } = await watched();
    await failCommands(client, "alwaysOn", { failCommands: ["update"], errorCode: 112 });
    await expect(stores.occurrences.claim(claimOn(ID))).rejects.toThrow("Gave up");
  });

  it("runs nothing on a claim that a majority did not confirm", async () => {
    const { stores, client } = await watched();
    const writeConcernError = { code: 64, errmsg: "waiting for replication timed out" };
    await failCommands(client, "alwaysOn", { failCommands: ["update"], writeConcernError });
    const { deliver, runs } = receiverOn(stores);
    expect(await deliver(ID)).toBe("store_unavailable");
    expect(runs).toEqual([]);
  });

  it("keeps a batch whole while replication is slow", async () => {
    const { stores, client, commands } = await watched();
    const writeConcernError = { code: 50, errmsg: "operation exceeded time limit" };
    await failCommands(client, { times: 1 }, { failCommands: ["update"], writeConcernError });
    const claims = ["occ_a", "occ_b", "occ_c"].map((id) => stores.occurrences.claim(claimOn(id)));
    expect(await Promise.all(claims)).toEqual(Array(3).fill("claimed"));
    expect(commands.filter(({ update }) => update).map(({ updates }) => updates.length)).toEqual([3, 3]);
  });

  it("makes only one run wait for a record that an open transaction has changed", async () => {
    const { stores, client, claims } = await watched();
    const [locked, ...others] = ["occ_a", "occ_b", "occ_c"].map((id) => claimOn(id));
    await Promise.all([locked, ...others].map(stores.occurrences.claim));
    const session = client.startSession();
    session.startTransaction();
    await claims.updateOne({ _id: "run:occ_a" }, { $set: { note: "looking" } }, { session });

    const [waiting, ...renewals] = [locked, ...others].map(stores.occurrences.renew);
    expect(await Promise.all(renewals)).toEqual([true, true]);
    await session.endSession();
    expect(await waiting).toBe(true);
  });
});

describe("stored format", () => {
  it("opens version 1", async () => {
    const { stores, claims } = await watched();
    const { BSON } = await import("mongodb");
    await claims.insertMany(BSON.EJSON.parse(readFileSync(FIXTURE, "utf8")));
    await expectFixtureToOpen(stores);
  });

  it("writes the fields of version 1", async () => {
    const { stores, claims } = await watched();
    await stores.occurrences.claim(claimOn(ID, { owner: "$$ROOT" }));
    expect(await claims.findOne()).toEqual({
      _id: `run:${ID}`,
      automaticFinished: false,
      redeliveryFinished: 0,
      retainUntil: 0,
      owner: "$$ROOT",
      leaseUntil: expect.any(Number),
      expiresAt: expect.any(Date),
    });
  });

  it("has the server delete a record five minutes after it expires", async () => {
    const { stores, claims } = await watched();
    await stores.occurrences.finish(claimOn("occ_old"));
    await stores.occurrences.finish(claimOn("occ_kept", { retainMs: Infinity }));
    const { retainUntil, expiresAt } = await claims.findOne({ _id: "run:occ_old" });
    expect(expiresAt.getTime()).toBe(retainUntil + 300_000);

    await claims.updateOne({ _id: "run:occ_old" }, { $set: { expiresAt: new Date() } });
    await until("the deletion", async () => (await claims.countDocuments()) === 1);
    expect(await stores.inspect("occ_kept")).toMatchObject({ state: "finished" });
  });
});

describe.each(["mongodb", "mongodb 7", "mongodb 6", "Mongoose"])(
  "finishInTransaction through %s",
  (driver) => {
    /** A receiver whose handler gets a session, `charge()` and `finish()`. `commits` counts commit records. */
    async function transactional(handler, { clientOptions, ...options } = {}) {
      const opened = await watched(clientOptions, driver);
      const { stores, client, database, prefix, claims } = opened;
      await opened.createEffects();
      const receiver = receiverOn(stores, {
        ...options,
        handler: (delivery) =>
          client.withSession((session) =>
            handler({
              ...opened,
              session,
              delivery,
              charge: () => database.collection(`${prefix}effects`).insertOne({ id: ID }, { session }),
              finish: () => stores.finishInTransaction(session, delivery),
            }),
          ),
      });
      return { ...opened, ...receiver, commits: () => claims.countDocuments({ _id: /^commit:/ }) };
    }

    it("tells of success at once when the client's write concern is weak", async () => {
      const { deliver, effects } = await transactional(({ commit, delivery }) => commit(delivery, ID), {
        clientOptions: { w: 1 },
      });
      expect([await deliver(ID), await deliver(ID)]).toEqual(["handled", "duplicate_run"]);
      expect(await deliver(ID, redelivery(2))).toBe("handled");
      expect(await effects()).toEqual([ID, ID]);
    });

    it("refuses anything but an open transaction", async () => {
      const codes = [];
      const { deliver, commits } = await transactional(async ({ stores, session, client, delivery }) => {
        for (const given of [session, client, undefined]) {
          await stores.finishInTransaction(given, delivery).catch(({ code }) => codes.push(code));
        }
      });
      expect(await deliver(ID)).not.toBe("handled");
      expect(codes).toEqual(Array(3).fill("invalid_transaction"));
      expect(await commits()).toBe(0);
    });

    it("records nothing when work beside it fails at once, even if another transaction follows", async () => {
      const { deliver, commits, runs } = await transactional(async ({ session, finish, charge }) => {
        await session
          .withTransaction(() => Promise.all([finish(), Promise.reject(new Error("declined"))]))
          .catch(() => {});
        await session.withTransaction(charge);
      });
      expect([await deliver(ID), await deliver(ID)]).toEqual(["handler_failed", "handler_failed"]);
      expect(runs).toHaveLength(2);
      expect(await commits()).toBe(0);
    });

    it("commits the record with the work when the await is forgotten", async () => {
      const { deliver, commits, effects } = await transactional(({ session, finish, charge }) =>
        session.withTransaction(async () => {
          await charge();
          finish();
        }),
      );
      expect([await deliver(ID), await deliver(ID)]).toEqual(["handled", "duplicate_run"]);
      expect(await commits()).toBe(1);
      expect(await effects()).toEqual([ID]);
    });

    it("answers 500 when a swallowed error has aborted the transaction", async () => {
      const { deliver, commits, effects, runs } = await transactional(async (run) => {
        const { session, finish, charge, database, prefix } = run;
        session.startTransaction();
        const { insertedId: _id } = await charge();
        await finish();
        await database
          .collection(`${prefix}effects`)
          .insertOne({ _id }, { session })
          .catch(() => {});
        await session.commitTransaction().catch(() => {});
      });
      expect([await deliver(ID), await deliver(ID)]).toEqual(["handler_failed", "handler_failed"]);
      expect(runs).toHaveLength(2);
      expect([await commits(), await effects()]).toEqual([0, []]);
    });

    it("fails a second transaction, even one that swallows the error", async () => {
      let failure: unknown;
      const { deliver, effects } = await transactional(
        async ({ session, finish, charge, commit, delivery }) => {
          await commit(delivery, ID);
          const second = async () => {
            await finish().catch(() => {});
            await charge();
          };
          failure = await session.withTransaction(second).catch((error) => error);
        },
      );
      expect(await deliver(ID)).toBe("handled");
      expect(failure).toMatchObject({ code: "run_already_finished" });
      expect(await effects()).toEqual([ID]);
    });

    it("commits one of many transactions that race", async () => {
      let results = [];
      const { deliver, effects } = await transactional(async ({ commit, delivery }) => {
        results = await Promise.allSettled(Array.from({ length: 5 }, () => commit(delivery, ID)));
      });
      expect(await deliver(ID)).toBe("handled");
      const outcomes = results.map(({ reason }) => reason?.code ?? "committed");
      expect(outcomes.sort()).toEqual(["committed", ...Array(4).fill("run_already_finished")]);
      expect(await effects()).toEqual([ID]);
    });

    it("lets renewals and duplicates through while the transaction is open", async () => {
      const seen = [];
      const { deliver } = await transactional(({ stores, claims, commit, delivery }) =>
        commit(delivery, ID, async () => {
          const { owner } = await claims.findOne({ _id: `run:${ID}` });
          seen.push(await stores.occurrences.renew(claimOn(ID, { owner })));
          seen.push(await stores.occurrences.claim(claimOn(ID)));
          seen.push((await stores.inspect(ID)).automaticFinished);
        }),
      );
      expect(await deliver(ID)).toBe("handled");
      expect(seen).toEqual([true, "busy", false]);
    });

    it("honours a commit whose lease record is gone, and leaves no lease", async () => {
      const { deliver, claims, stores } = await transactional(({ commit, delivery }) => commit(delivery, ID));
      await deliver(ID);
      await claims.deleteOne({ _id: `run:${ID}` });
      expect(await deliver(ID)).toBe("duplicate_run");
      expect(await stores.inspect(ID)).toMatchObject({ state: "finished" });
    });
  },
);

it("has types that accept the real objects with no cast", () => {
  expect(typeErrors(join(import.meta.dirname, "program.ts"))).toBe("");
});
