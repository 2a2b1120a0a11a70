// The index: expiry without TTLs, and the list of held runs.
import { readFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { describe, expect, it, vi } from "vitest";
import { createRedisCallbackStores } from "../../../../dist/redis.js";
import { freePort, until } from "../../support/processes.js";
import { redisCommand, startCluster } from "../../support/servers.js";
import { claimOn, receiverOn, useServer, useStores } from "../harness.js";
import { commandCounts, occurrenceIds, startQuickRedis, storeAsRelease01, useAdmin } from "./support.js";

const backendOf = (stores) => stores.occurrences.claim[Symbol.for("greatwait.backend.v1")].backend;
const idsOf = (runs) => runs.map(({ occurrenceId }) => occurrenceId);

/** One node with every slot, which a plain client takes for a single server. */
async function startHiddenCluster() {
  const options = ["--cluster-enabled", "yes", "--cluster-port", `${await freePort()}`];
  const server = await startQuickRedis("redis-server", ...options);
  await redisCommand(server.port, "cluster", "addslotsrange", "0", "16383");
  await until("the cluster", async () => /state:ok/.test(await redisCommand(server.port, "cluster", "info")));
  return server;
}

describe.each([
  ["one server", startQuickRedis, "ioredis with a keyPrefix", "app:", true],
  ["Cluster", startCluster, "ioredis cluster", "app:", false],
  ["a cluster behind one address", startHiddenCluster, "ioredis", "", false],
])("on %s", (_, start, driver, clientPrefix, takesPairs) => {
  const server = useServer(start);

  async function open(overrides) {
    const admins = (server.nodes ?? [server]).map(useAdmin);
    await Promise.all(admins.map((admin) => admin.flushall()));
    const opened = await useStores(server, driver, overrides);
    const keyOf = (id) => `${opened.prefix}v1:${id}`;
    async function storedIds() {
      const keys = (await Promise.all(admins.map((admin) => admin.keys("*")))).flat();
      return keys.map((key) => key.replace(clientPrefix + keyOf(""), "")).sort();
    }
    /** Expiry moves only with claims, so this keeps making one. */
    const withTraffic = (check) =>
      vi.waitFor(async () => {
        await opened.stores.occurrences.claim(claimOn("occ_traffic"));
        await check();
      }, 30_000);
    return { ...opened, keyOf, storedIds, withTraffic };
  }

  it("serves a first burst, and knows whether it can take pairs", async () => {
    const { stores } = await open();
    const { deliver } = receiverOn(stores);
    const ids = occurrenceIds(64);
    expect(await Promise.all(ids.map((id) => deliver(id)))).toEqual(ids.map(() => "handled"));
    expect(await Promise.all(ids.map((id) => deliver(id)))).toEqual(ids.map(() => "duplicate_run"));
    expect(backendOf(stores).pairs).toBe(takesPairs);
  });

  it("takes pairs under a prefix with a hash tag", async () => {
    const { stores } = await open({ prefix: "{greatwait}:" });
    expect(await receiverOn(stores).deliver("occ_a")).toBe("handled");
    expect(backendOf(stores).pairs).toBe(true);
  });

  it("inspects a run as its very first call", async () => {
    const { client, stores, keyOf } = await open();
    await storeAsRelease01(client, keyOf("run:occ_old"));
    expect(await stores.inspect("occ_old")).toMatchObject({ state: "finished" });
  });

  it("lists a callback while it runs, and then indexes its records by their expiry", async () => {
    const { client, stores, keyOf } = await open();
    let running = [];
    const { deliver } = receiverOn(stores, {
      async handler() {
        running = await client.zrangebyscore(keyOf("index"), "-inf", -Date.now());
      },
    });
    await deliver("occ_a", { deliveryId: "dlv_a" });
    expect(running).toEqual(["run:occ_a"]);

    const expiring = await client.zrangebyscore(keyOf("index"), Date.now(), "+inf");
    expect(expiring).toEqual(["delivery:dlv_a", "run:occ_a"]);
  });

  it("keeps no entry for a callback's run that is retained for ever", async () => {
    const { client, stores, keyOf } = await open();
    await receiverOn(stores, { strictOnceOnly: true }).deliver("occ_a", { deliveryId: "dlv_a" });
    expect(await client.zrange(keyOf("index"), 0, -1)).toEqual(["delivery:dlv_a"]);
  });

  it("deletes what has expired, and nothing else", async () => {
    const { client, stores, keyOf, storedIds, withTraffic } = await open();
    const { occurrences, replay } = stores;
    await Promise.all(occurrenceIds(1200).map((id) => occurrences.finish(claimOn(id, { retainMs: 1 }))));
    await replay.finish(claimOn("dlv_finished", { retainMs: 1 }));
    await occurrences.finish(claimOn("occ_two\nindex", { retainMs: 1 }));
    await replay.claim(claimOn("dlv_abandoned", { leaseMs: 1 }));
    await occurrences.finish(claimOn("occ_kept"));
    await occurrences.finish(claimOn("occ_strict", { retainMs: Infinity }));
    // Release 0.1 extends a record without telling the index.
    await occurrences.finish(claimOn("occ_extended", { retainMs: 1 }));
    await storeAsRelease01(client, keyOf("run:occ_extended"));

    const expiring = ["run:occ_extended", "run:occ_kept", "run:occ_traffic"];
    await withTraffic(async () => {
      expect(await storedIds()).toEqual(["index", ...expiring, "run:occ_strict"].sort());
      expect((await client.zrange(keyOf("index"), 0, -1)).sort()).toEqual(expiring);
    });
  });

  it("keeps a lease that has just ended for its owner to renew, and deletes one abandoned for a minute", async () => {
    const { client, stores, keyOf, storedIds, withTraffic } = await open();
    const late = claimOn("occ_late", { leaseMs: 1 });
    await stores.occurrences.claim(late);
    const ended = Date.now() - 61_000;
    await client.set(keyOf("run:occ_abandoned"), `0 0 0 ${ended} owner-1`);
    await client.zadd(keyOf("index"), -ended, "run:occ_abandoned");

    await withTraffic(async () => expect(await storedIds()).not.toContain("run:occ_abandoned"));
    expect(await stores.occurrences.renew(late)).toBe(true);
  });

  it("takes over the records of release 0.1 that no callback touches", async () => {
    const { client, keyOf, withTraffic } = await open();
    const keys = occurrenceIds(600).map((id) => keyOf(`run:${id}`));
    await Promise.all(keys.map((key) => storeAsRelease01(client, key)));
    await withTraffic(async () => {
      expect(new Set(await Promise.all(keys.map((key) => client.pttl(key))))).toEqual(new Set([-1]));
      expect(await client.zcard(keyOf("index"))).toBe(keys.length + 1);
    });
  });

  it("lists held runs oldest first, with those of release 0.1, and no others", async () => {
    const { client, stores, keyOf } = await open();
    const { occurrences, replay } = stores;
    const since = (ms) => ({ owner: `${1767500000000 + ms}@host:1@${crypto.randomUUID()}` });
    await occurrences.claim(claimOn("occ_second", { ...since(2), leaseMs: 90_000 }));
    await occurrences.claim(claimOn("occ_first", { ...since(1), leaseMs: 60_000 }));
    await occurrences.claim(claimOn("occ_third", { ...since(3), leaseMs: 30_000 }));
    await occurrences.claim(claimOn("occ_lapsed", { leaseMs: 1 }));
    await occurrences.claim(claimOn("occ_a.doubt", { owner: "doubt" }));
    await replay.claim(claimOn("dlv_held"));
    const finished = claimOn("occ_finished");
    await occurrences.claim(finished);
    await occurrences.finish(finished);
    await sleep(5);
    expect(idsOf(await stores.running({ limit: 2 }))).toEqual(["occ_first", "occ_second"]);

    const old = occurrenceIds(9, "occ_old");
    for (const id of old) await storeAsRelease01(client, keyOf(`run:${id}`), { owner: crypto.randomUUID() });
    const listed = idsOf(await stores.running());
    expect(listed.slice(0, 9).sort()).toEqual(old);
    expect(listed.slice(9)).toEqual(["occ_first", "occ_second", "occ_third"]);
  });
});

describe("a large store", () => {
  const server = useServer(startQuickRedis);
  const records = Number(process.env.REDIS_RECORDS ?? 100_000);

  /** Finished runs, as the stores write them. */
  async function fill(admin, retainUntil) {
    const script = `for n = ARGV[1], ARGV[1] + 9999 do
      redis.call('SET', 'greatwait:v1:run:occ_' .. n, '1 0 ' .. ARGV[2] .. ' 0 ')
      redis.call('ZADD', 'greatwait:v1:index', ARGV[2], 'run:occ_' .. n)
    end`;
    await admin.flushall();
    for (let start = 0; start < records; start += 10_000) await admin.eval(script, 0, start, retainUntil);
  }

  it("lists held runs in a bounded number of commands, and writes nothing", async () => {
    const admin = useAdmin(server);
    await fill(admin, Date.now() + 3_600_000);
    const { stores } = await useStores(server, "node-redis", { prefix: undefined });
    await Promise.all(occurrenceIds(50, "occ_held").map((id) => stores.occurrences.claim(claimOn(id))));

    // The claims' own background step is over once its script has run.
    await until("the first sweep", async () => (await commandCounts(admin)).persist > 100);
    await admin.config("RESETSTAT");
    expect(await stores.running()).toHaveLength(50);
    const counts = await commandCounts(admin);
    expect(counts.scan).toBe(10);
    expect(counts.mget).toBeLessThanOrEqual(12);
    for (const write of ["mset", "del", "zadd", "zrem", "persist"]) expect(counts[write]).toBeUndefined();
  });

  it("deletes a bounded number of expired records for one claim", async () => {
    const admin = useAdmin(server);
    await fill(admin, 1);
    const { stores } = await useStores(server, "node-redis", { prefix: undefined });
    await stores.occurrences.claim(claimOn("occ_new"));
    await until("a sweep", async () => (await admin.dbsize()) < records);
    await sleep(200);
    expect(await admin.dbsize()).toBeGreaterThan(records - 1100);
  });

  it("has swept by the time a callback is answered, as a host may then freeze the process", async () => {
    const admin = useAdmin(server);
    await admin.flushall();
    const { stores, prefix } = await useStores(server, "node-redis");
    await stores.occurrences.finish(claimOn("occ_expired", { retainMs: 1 }));
    await sleep(5);
    await receiverOn(stores).deliver("occ_new");
    expect(await admin.exists(`${prefix}v1:run:occ_expired`)).toBe(0);
  });

  it("indexes a batch's deliveries as one, and then sweeps each by its own expiry", async () => {
    const admin = useAdmin(server);
    await admin.flushall();
    // With no SCAN, only the index can lead to a record.
    await admin.acl("SETUSER", "unscanning", "on", ">password", "~*", "+@all", "-scan");
    const clientOptions = { username: "unscanning", password: "password" };
    const { stores, prefix } = await useStores(server, "node-redis", { clientOptions });
    const keyOf = (id) => `${prefix}v1:${id}`;
    const { sign, receive } = receiverOn(stores);
    const requests = await Promise.all(occurrenceIds(8).map((id) => sign(id)));
    await Promise.all(requests.map((request) => receive(request)));

    const entries = () => admin.zrange(keyOf("index"), 0, -1);
    const shared = (await entries()).find((entry) => entry.includes("\n"));
    const [kept, ...expired] = shared.split("\n");
    for (const id of expired) await admin.set(keyOf(id), "1 0 1 0 ");
    await admin.zadd(keyOf("index"), 1, shared);
    await vi.waitFor(async () => {
      await stores.occurrences.claim(claimOn("occ_traffic"));
      expect(await entries()).not.toContain(shared);
    }, 30_000);

    expect(await admin.exists(expired.map(keyOf))).toBe(0);
    const [, , retainUntil] = (await admin.get(keyOf(kept))).split(" ");
    expect(await admin.zscore(keyOf("index"), kept)).toBe(retainUntil);
  });

  it("opens the stored format with its index", async () => {
    const admin = useAdmin(server);
    const path = new URL("../../../fixtures/format-v1/redis-index.json", import.meta.url);
    await admin.flushall();
    for (const [command, ...args] of JSON.parse(readFileSync(path, "utf8"))) await admin.call(command, args);
    // With no SCAN, only the index can lead to a record.
    const call = (command, args) =>
      command === "scan" ? Promise.reject(new Error("NOPERM")) : admin.call(command, args);
    const stores = createRedisCallbackStores({ client: { call } });

    expect(await stores.running()).toMatchObject([
      { occurrenceId: "occ_leased", lease: { holder: "host:1" } },
    ]);
    expect(await stores.inspect("occ_handed_off")).toMatchObject({ state: "in_doubt" });
    expect(await stores.occurrences.claim(claimOn("occ_automatic"))).toBe("finished");
    const expired = ["run:occ_expired", "delivery:dlv_a", "delivery:dlv_b"].map((id) => `greatwait:v1:${id}`);
    await until("the sweep", async () => (await admin.exists(expired)) === 0);
  });
});
