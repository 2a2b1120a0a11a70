import { once } from "node:events";
import { createServer } from "node:http";
import { json } from "node:stream/consumers";
import { PGlite } from "@electric-sql/pglite";
import { Redis } from "ioredis";
import { describe, expect, test } from "vitest";
import { until } from "../support/processes.js";
import { answer, DUPLICATE_RUN, HANDLED, IN_PROGRESS, send } from "./support/client.js";
import { occurrence } from "./support/greatwait.js";
import { exampleProject } from "./support/project.js";
import { during, serveRedis, serveWorker, WORKERS } from "./support/servers.js";

const project = exampleProject();
const redisServer = during(() => serveRedis(project));

/** Runs the Worker's driver calls on Redis and PGlite, and keeps their text. */
const bridge = during(async () => {
  const redis = new Redis(redisServer.variables.REDIS_URL);
  const postgres = await PGlite.create();
  const drivers = { "/redis": (args) => redis.call(...args), "/postgres": (args) => postgres.query(...args) };
  const calls = [];
  const server = createServer(async (request, response) => {
    try {
      const args = await json(request);
      calls.push(JSON.stringify(args));
      response.end(JSON.stringify({ result: await drivers[request.url](args) }));
    } catch ({ message, code }) {
      response.end(JSON.stringify({ error: { message, code } }));
    }
  }).listen(0, "127.0.0.1");
  await once(server, "listening");
  return {
    calls,
    variables: { BRIDGE_URL: `http://127.0.0.1:${server.address().port}` },
    stop() {
      server.close();
      redis.disconnect();
      return postgres.close();
    },
  };
});

describe.each(WORKERS)("workerd $name", ({ date, hasNode }) => {
  const worker = during(() => serveWorker(project, "stores-worker.js", date, bridge.variables));
  const deliver = async (store, due) => send(`${worker.origin}/${store}/callbacks`, await due.sign());

  async function ask(store, action, input = null) {
    const response = await fetch(`${worker.origin}/${store}/${action}`, {
      method: "POST",
      body: JSON.stringify(input),
    });
    if (!response.ok) throw new Error(await response.text());
    return response.json();
  }

  test("the runtime is the kind that it is named", async () => {
    expect(await ask("d1", "runtime")).toEqual({ hasNode, hasSetImmediate: hasNode });
  });

  test("D1 passes the store checks", async () => {
    expect(await ask("checked", "check")).not.toHaveLength(0);
  });

  test("later claims sweep D1's expired rows, and only those", async () => {
    await ask("swept", "claim", [{ id: "held" }, { id: "lapsed", leaseMs: 1 }]);
    await ask("swept", "finish", [{ id: "retained" }, { id: "expired", retainMs: 1 }]);
    const ids = await until("a sweep", async () => {
      await ask("swept", "claim", [{ id: "held" }]);
      const left = await ask("swept", "sql", "SELECT id FROM swept_claims_v1 ORDER BY id");
      return left.length <= 2 && left;
    });
    expect(ids).toEqual(["delivery:held", "delivery:retained"]);
  });

  test("with createTables: false, D1 refuses until d1CallbackSchema has run", async () => {
    const due = await occurrence();
    expect(await deliver("migrated", due)).toMatchObject(answer(503, "store_unavailable"));
    expect(await ask("d1", "sql", "SELECT name FROM sqlite_master WHERE name LIKE 'migrated%'")).toEqual([]);
    await ask("migrated", "migrate");
    await ask("migrated", "migrate");
    expect(await deliver("migrated", due)).toMatchObject(HANDLED);
    expect(await deliver("migrated", due)).toMatchObject(DUPLICATE_RUN);
    expect(due.runs).toHaveLength(1);
  });

  describe.each(["d1", "postgres", "redis"])("requests in one isolate, on %s", (store) => {
    test("a request that ends in the middle of the stores' first call strands no other", async () => {
      await ask(store, "abandon");
      expect(await deliver(store, await occurrence())).toMatchObject(HANDLED);
    });

    test("overlapping requests run each occurrence once, and never touch each other's promises or I/O", async () => {
      const all = await Promise.all(Array.from({ length: 8 }, () => occurrence()));
      const releases = all.map((due) => due.hold());
      const copies = all.map((due) => [deliver(store, due), deliver(store, due)]);
      for (const pair of copies) expect(await Promise.race(pair)).toMatchObject(IN_PROGRESS);
      // Each request ends while later ones are still running.
      for (const [at, release] of releases.entries()) {
        release();
        expect((await Promise.all(copies[at])).map(({ status }) => status).sort()).toEqual([200, 503]);
        expect(all[at].runs).toHaveLength(1);
      }
      expect(worker.output()).not.toMatch(/different request|hung|uncaught/i);
    });
  });

  test.each(["postgres", "redis"])("%s sends even the calls of one turn separately", async (store) => {
    const ids = [crypto.randomUUID(), crypto.randomUUID()];
    expect(
      await ask(
        store,
        "claim",
        ids.map((id) => ({ id })),
      ),
    ).toEqual(["claimed", "claimed"]);
    const idsInCall = bridge.calls.map((call) => ids.filter((id) => call.includes(id)).length);
    expect(Math.max(...idsInCall)).toBe(1);
  });
});
