import { AsyncLocalStorage } from "node:async_hooks";
import { execFile } from "node:child_process";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";
import { RESP_TYPES } from "redis";
import { describe, expect, it, onTestFinished } from "vitest";
import { createRedisCallbackStores } from "../../../../dist/redis.js";
import { startCluster, startSentinel } from "../../support/servers.js";
import { claimOn, receiverOn, useServer, useStores } from "../harness.js";
import { occurrenceIds, startQuickRedis, storeAsRelease01, useAdmin } from "./support.js";
import { startUpstashShim } from "./upstash-shim.js";

const path = (name) => fileURLToPath(new URL(name, import.meta.url));
const server = useServer(startQuickRedis);
const buffers = { commandOptions: { typeMapping: { [RESP_TYPES.BLOB_STRING]: Buffer } } };
const pipelining = { enableAutoPipelining: true };

/** Uses every command that the stores send: a burst, its retries, a failure, and both ways to look in. */
async function expectToWork(stores, flushScripts) {
  const ids = occurrenceIds(20);
  const { deliver, runs } = receiverOn(stores, {
    handler({ occurrenceId }) {
      if (occurrenceId === "occ_failing") throw new Error("It failed.");
    },
  });
  expect(await Promise.all(ids.map((id) => deliver(id)))).toEqual(ids.map(() => "handled"));
  await flushScripts();
  expect(await Promise.all(ids.map((id) => deliver(id)))).toEqual(ids.map(() => "duplicate_run"));
  expect(runs.toSorted()).toEqual(ids.toSorted());

  expect(await deliver("occ_failing")).toBe("handler_failed");
  expect(await stores.inspect("occ_failing")).toMatchObject({ state: "unknown" });
  expect(await stores.inspect("occ_0")).toMatchObject({ state: "finished" });
  await stores.occurrences.claim(claimOn("ünï {x}:occ_held"));
  expect(await stores.running()).toMatchObject([{ namespace: "ünï {x}", occurrenceId: "occ_held" }]);
}

const flush = (...servers) => Promise.all(servers.map((each) => useAdmin(each).script("FLUSH")));

describe("one server", () => {
  it.each([
    ["node-redis", { RESP: 2 }],
    ["node-redis", { RESP: 3, clientSideCache: { maxEntries: 100 } }],
    ["node-redis", buffers],
    ["node-redis pool", buffers],
    ["node-redis 5", {}],
    ["node-redis 5", { RESP: 3, ...buffers }],
    ["node-redis 5 pool", {}],
    ["node-redis 4", {}],
    ["ioredis", { ...pipelining, keyPrefix: "app:", stringNumbers: true }],
    ["ioredis", { protocol: 3, replyMapping: "resp3" }],
    ["ioredis 5", {}],
    ["ioredis 5", { ...pipelining, keyPrefix: "app:", stringNumbers: true }],
    ["ioredis 4", { dropBufferSupport: true }],
    ["ioredis 4", { ...pipelining, keyPrefix: "app:", stringNumbers: true }],
  ])("works through %s with %j", async (driver, clientOptions) => {
    const { stores } = await useStores(server, driver, { clientOptions });
    await expectToWork(stores, () => flush(server));
  });

  it.each([
    ["call", (client) => ({ call: (command, args) => client.sendCommand([command, ...args]) })],
    ["sendCommand", (client) => ({ sendCommand: (args) => client.sendCommand(args) })],
  ])("works through an object that has only %s", async (_, wrap) => {
    const { client, prefix } = await useStores(server, "node-redis");
    const stores = createRedisCallbackStores({ client: wrap(client), keyPrefix: prefix });
    await expectToWork(stores, () => flush(server));
  });

  it("works through Bun's client, and passes the conformance suite there", async () => {
    const { stdout } = await promisify(execFile)(
      path("node_modules/.bin/bun"),
      [path("bun-program.js"), `${server.port}`],
      { env: { ...process.env, DO_NOT_TRACK: "1" }, timeout: 60_000 },
    );
    const { checks, codes, held } = JSON.parse(stdout);
    expect(checks).toBeGreaterThan(10);
    expect(codes).toEqual(["handled", "duplicate_run"]);
    expect(held).toEqual(["occ_a", "occ_old"]);
  });
});

describe("Sentinel", () => {
  const sentinel = useServer(() => startSentinel(server));

  it.each(["node-redis sentinel", "node-redis 5 sentinel"])("works through %s", async (driver) => {
    const { stores } = await useStores(sentinel, driver, { clientOptions: buffers });
    await expectToWork(stores, () => flush(server));
  });

  it("works through a client leased from a sentinel", async () => {
    const { client, prefix } = await useStores(sentinel, "node-redis sentinel");
    const leased = await client.acquire();
    await expectToWork(createRedisCallbackStores({ client: leased, keyPrefix: prefix }), () => flush(server));
    await leased.release();
  });
});

describe("Cluster", () => {
  const cluster = useServer(startCluster);

  it.each([
    ["node-redis cluster", { ...buffers, keyPrefix: "app:" }],
    ["node-redis 5 cluster", buffers],
    ["node-redis 4 cluster", {}],
    ["ioredis cluster", pipelining],
    ["ioredis 5 cluster", pipelining],
    ["ioredis 4 cluster", {}],
    ["ioredis 4 cluster", pipelining],
  ])("works through %s with %j", async (driver, clientOptions) => {
    const { stores } = await useStores(cluster, driver, { clientOptions });
    await expectToWork(stores, () => flush(...cluster.nodes));
  });

  it("finds what release 0.1 stored without node-redis's prefix, on any node", async () => {
    const { client, stores, prefix } = await useStores(cluster, "node-redis cluster", {
      clientOptions: { keyPrefix: "app:" },
    });
    const key = `${prefix}v1:run:occ_old`;
    await client.sendCommand(key, false, ["SET", key, `1 0 ${Date.now() + 60_000} 0 `]);
    expect(await stores.occurrences.claim(claimOn("occ_old"))).toBe("finished");
  });
});

describe("Upstash", () => {
  const shim = useServer(() => startUpstashShim(server));

  it.each([
    {},
    { enableAutoPipelining: false },
    { automaticDeserialization: false },
    { responseEncoding: "base64" },
  ])("works with %j", async (clientOptions) => {
    const { stores } = await useStores(shim, "Upstash", { clientOptions });
    await expectToWork(stores, () => flush(server));
  });

  it("finds a run that release 0.1 holds", async () => {
    const { stores, prefix } = await useStores(shim, "Upstash");
    await storeAsRelease01(useAdmin(server), `${prefix}v1:run:occ_old`, { owner: "owner-1" });
    expect(await stores.running()).toMatchObject([{ occurrenceId: "occ_old" }]);
  });

  it("runs a callback once when the client resends its claim after a lost reply", async () => {
    const { stores } = await useStores(shim, "Upstash");
    const { deliver, runs } = receiverOn(stores);
    shim.loseNextReply();
    expect(await deliver("occ_a")).toBe("handled");
    expect(runs).toEqual(["occ_a"]);
  });
});

describe("node-redis's keyPrefix", () => {
  const clientOptions = { keyPrefix: "app:" };

  it.each(["node-redis", "node-redis pool"])(
    "starts every key of a new install, through %s",
    async (driver) => {
      const { stores, prefix } = await useStores(server, driver, { clientOptions });
      await expectToWork(stores, () => flush(server));
      const keys = await useAdmin(server).keys(`*${prefix}v1:*`);
      expect(keys).toContain(`app:${prefix}v1:run:occ_0`);
      expect(keys.filter((key) => !key.startsWith("app:"))).toEqual([]);
    },
  );

  it("stays out where release 0.1 stored records without it, so that both releases share their keys", async () => {
    const admin = useAdmin(server);
    const first = await useStores(server, "node-redis", { clientOptions });
    const oldKey = `${first.prefix}v1:run:occ_old`;
    await storeAsRelease01(admin, oldKey);
    expect(await first.stores.occurrences.claim(claimOn("occ_old"))).toBe("finished");

    // The choice outlives the records that led to it.
    await admin.del(oldKey);
    const second = await useStores(server, "node-redis", { clientOptions, prefix: first.prefix });
    await second.stores.occurrences.claim(claimOn("occ_new"));
    expect(await admin.exists(`${first.prefix}v1:run:occ_new`)).toBe(1);
  });

  it("is not added twice where the stores' own prefix repeats it", async () => {
    const { stores } = await useStores(server, "node-redis", { clientOptions, prefix: "app:repeated:" });
    await stores.occurrences.claim(claimOn("occ_a"));
    const keys = await useAdmin(server).keys("*repeated:*");
    expect(keys.toSorted()).toEqual(["app:repeated:v1:index", "app:repeated:v1:run:occ_a"]);
  });

  it("serves a user who may touch no key outside it, beside another's records", async () => {
    const admin = useAdmin(server);
    await admin.acl("SETUSER", "confined", "on", ">password", "~app:*", "+@all");
    const { stores, prefix } = await useStores(server, "node-redis", {
      clientOptions: { ...clientOptions, username: "confined", password: "password" },
    });
    await storeAsRelease01(admin, `${prefix}v1:run:occ_theirs`);
    await expectToWork(stores, () => flush(server));
  });
});

describe("a wrapper that picks its server from its caller's context", () => {
  const tenant = new AsyncLocalStorage();

  it.each([
    ["an object", () => ({ call: (command, args) => tenant.getStore().call(command, args) })],
    [
      "a subclass",
      (client) => {
        class Tenanted extends client.constructor {
          call(command, args) {
            return tenant.getStore().call(command, args);
          }
        }
        return new Tenanted({ host: "127.0.0.1", port: server.port, lazyConnect: true });
      },
    ],
    [
      "a proxy",
      (client) =>
        new Proxy(client, { get: (target, name) => Reflect.get(tenant.getStore() ?? target, name) }),
    ],
    [
      "a client with its method replaced",
      (client) =>
        Object.assign(Object.create(client), {
          call: (command, args) => tenant.getStore().call(command, args),
        }),
    ],
  ])("is called in that context, as %s", async (name, wrap) => {
    const tenants = [useAdmin(server), useAdmin(server)];
    await Promise.all(tenants.map((client, n) => client.select(n + 1)));
    const stores = createRedisCallbackStores({ client: wrap(useAdmin(server)), keyPrefix: `${name}:` });
    const ids = occurrenceIds(20);
    const finish = (id, n) => tenant.run(tenants[n % 2], () => stores.occurrences.finish(claimOn(id)));
    await Promise.all(ids.map(finish));

    const found = await Promise.all(ids.map((id, n) => tenants[n % 2].exists(`${name}:v1:run:${id}`)));
    expect(found).toEqual(ids.map(() => 1));
  });
});

describe("refusals", () => {
  const create = (client) => () => createRedisCallbackStores({ client });

  it("names node-redis 4's legacyMode, with a cure that works", async () => {
    const { createClient } = await import("redis4");
    const client = createClient({ socket: { host: "127.0.0.1", port: server.port }, legacyMode: true });
    expect(create(client)).toThrow(/without legacyMode: pass client.duplicate\(\{ legacyMode: false \}\)/);

    const cured = await client.duplicate({ legacyMode: false }).connect();
    onTestFinished(() => cured.disconnect());
    await expectToWork(createRedisCallbackStores({ client: cured, keyPrefix: "cured:" }), () =>
      flush(server),
    );
  });

  it.each(["redis", "redis5"])("names the legacy() of %s", async (name) => {
    const { createClient } = await import(name);
    expect(create(createClient().legacy())).toThrow(/not its legacy\(\)/);
  });

  it.each([
    ["Memcached", new (class Memcached {})()],
    ["Promise", Promise.resolve()],
    ["function", () => {}],
    ["string", "redis://127.0.0.1"],
    ["undefined", undefined],
    ["null", null],
  ])("names a client that is a %s", (name, client) => {
    expect(create(client)).toThrow(`not ${name}.`);
  });

  it.each([{ keyPrefix: 1 }, { allowEviction: "false" }])("names the option in %j", (option) => {
    const [name] = Object.keys(option);
    expect(() => createRedisCallbackStores({ client: { call() {} }, ...option })).toThrow(`${name} must be`);
  });
});

it("has a type that admits the real clients", async () => {
  const options = "--ignoreConfig --noEmit --strict --skipLibCheck --module nodenext --types node".split(" ");
  const args = [path("../../../../node_modules/typescript/bin/tsc"), ...options, path("client-types.ts")];
  const { code, stdout } = await promisify(execFile)(process.execPath, args).catch((error) => error);
  expect({ code, stdout }).toEqual({ code: undefined, stdout: "" });
});
