import { describe, expect, it, onTestFinished, vi } from "vitest";
import { until } from "../../support/processes.js";
import { claimOn, receiverOn, useServer, useStores } from "../harness.js";
import {
  commandCounts,
  occurrenceIds,
  startQuickRedis,
  storeAsRelease01,
  useAdmin,
  useSettings,
} from "./support.js";

const usedMemory = async (admin) => Number(/used_memory:(\d+)/.exec(await admin.info("memory"))[1]);
const textOf = ({ error }) => `${error.message} ${error.cause?.message}`;

describe.each(["redis-server", "valkey-server"])("%s", (name) => {
  const server = useServer(() => startQuickRedis(name));

  async function useEmptyServer() {
    const admin = useAdmin(server);
    await admin.flushall();
    return admin;
  }

  describe("round trips", () => {
    /** A receiver that has loaded its scripts and made its pass through the keys. */
    async function warmReceiver(driver) {
      const admin = await useEmptyServer();
      const { stores } = await useStores(server, driver);
      const receiver = receiverOn(stores);
      await receiver.deliver("occ_first");
      await receiver.deliver("occ_second");
      async function commandsOf(action) {
        await admin.config("RESETSTAT");
        await action();
        return commandCounts(admin);
      }
      return { ...receiver, commandsOf };
    }

    it.each(["node-redis", "ioredis"])(
      "are two for a callback and one for a duplicate, on %s",
      async (driver) => {
        const { sign, receive, deliver, commandsOf } = await warmReceiver(driver);
        const request = await sign("occ_a");

        const first = await commandsOf(() => receive(request));
        expect(first).toMatchObject({ evalsha: 2, mset: 2, zadd: 2 });
        expect(first.eval).toBeUndefined();

        const replay = await commandsOf(() => receive(request));
        expect(replay.evalsha).toBe(1);
        expect(replay.mset).toBeUndefined();

        const retry = await commandsOf(() => deliver("occ_a"));
        expect(retry).toMatchObject({ evalsha: 1, mset: 1, zadd: 1 });
      },
    );

    const drivers = [
      "node-redis",
      "node-redis pool",
      "node-redis 5",
      "node-redis 4",
      "ioredis",
      "ioredis 5",
      "ioredis 4",
    ];
    it.each(drivers)("are shared in a burst, on %s", async (driver) => {
      const { sign, receive, runs, commandsOf } = await warmReceiver(driver);
      const requests = await Promise.all(occurrenceIds(64).map((id) => sign(id)));
      const { evalsha, zadd } = await commandsOf(() => Promise.all(requests.map((each) => receive(each))));
      expect(runs).toHaveLength(66);
      expect(evalsha).toBeLessThanOrEqual(32);
      expect(zadd).toBe(evalsha);
    });
  });

  it("answers each call of a batch in which only some are ordinary", async () => {
    const { stores } = await useStores(server, "node-redis");
    const { backend } = stores.occurrences.claim[Symbol.for("greatwait.backend.v1")];
    async function answers(operation, names, owner = "ours") {
      const terms = {
        operation,
        owner,
        leaseMs: 60_000,
        retainMs: 60_000,
        redeliveryAttempt: 0,
        strictOnceOnly: false,
      };
      const pairOf = (name) => ({
        ...terms,
        id: `run:${name}`,
        deliveryRecordId: `delivery:${owner}-${name}`,
      });
      return (await Promise.all(names.map((name) => backend.apply(pairOf(name))))).map(
        ({ answer }) => answer,
      );
    }
    await answers("claim", ["held", "finished"], "theirs");
    await answers("finish", ["finished"], "theirs");

    const claimed = await answers("claim", ["a", "b", "held", "finished", "c"]);
    expect(claimed).toEqual(["claimed", "claimed", "busy", "finished", "claimed"]);
    await answers("finish", ["a", "b", "held", "c"]);
    expect(await answers("claim", ["a", "b", "held", "c"], "late")).toEqual(Array(4).fill("finished"));
    expect(await stores.running()).toMatchObject([{ occurrenceId: "held" }]);
  });

  it("takes no claim whose lease is not a number", async () => {
    const { stores } = await useStores(server, "node-redis");
    await expect(stores.occurrences.claim(claimOn("occ_a", { leaseMs: Number.NaN }))).rejects.toThrow();
  });

  describe("eviction", () => {
    it.each(["volatile-lru", "volatile-lfu", "volatile-random", "volatile-ttl"])(
      "forgets no finish, lease or delivery under %s",
      async (policy) => {
        const admin = await useEmptyServer();
        const { stores, prefix } = await useStores(server, "node-redis");
        const { sign, receive, deliver, runs } = receiverOn(stores);
        const ids = occurrenceIds(200);
        const requests = await Promise.all(ids.map((id) => sign(id)));
        await Promise.all(requests.map((request) => receive(request)));
        await stores.occurrences.claim(claimOn("occ_held"));
        const stored = await admin.dbsize();

        const maxmemory = (await usedMemory(admin)) + 2_000_000;
        await useSettings(admin, { "maxmemory-policy": policy, maxmemory });
        for (let n = 0; n < 1000; n++) await admin.set(`cache:${n}`, "x".repeat(10_000), "EX", 1e8);
        const cached = await admin.keys("cache:*");
        expect(cached.length).toBeLessThan(500);
        expect(await admin.keys(`${prefix}*`)).toHaveLength(stored);

        expect(await Promise.all(ids.map((id) => deliver(id)))).toEqual(ids.map(() => "duplicate_run"));
        expect(await deliver("occ_held")).toBe("in_progress");
        expect(runs).toHaveLength(ids.length);
      },
    );

    it.each(["allkeys-lru", "allkeys-lfu", "allkeys-random"])(
      "takes no work under %s with a limit, and names the setting",
      async (policy) => {
        const admin = useAdmin(server);
        await useSettings(admin, { "maxmemory-policy": policy, maxmemory: "1gb" });
        const { deliver, events, runs } = receiverOn((await useStores(server, "ioredis")).stores);
        expect(await deliver("occ_a")).toBe("store_unavailable");
        expect(await deliver("occ_a")).toBe("store_unavailable");
        expect(runs).toEqual([]);
        expect(textOf(events[0])).toMatch(new RegExp(`maxmemory-policy is ${policy}.*allowEviction`));

        await admin.config("SET", "maxmemory-policy", "volatile-lru");
        expect(await deliver("occ_a")).toBe("handled");
      },
    );

    it.each([
      ["with allowEviction", "1gb", { allowEviction: true }],
      ["with no memory limit", "0", {}],
    ])("works under allkeys-lru %s", async (_, maxmemory, options) => {
      await useSettings(useAdmin(server), { "maxmemory-policy": "allkeys-lru", maxmemory });
      const { stores } = await useStores(server, "ioredis", { options });
      expect(await receiverOn(stores).deliver("occ_a")).toBe("handled");
    });

    it("notices a change of policy, and still records the work under way", async () => {
      const { stores } = await useStores(server, "ioredis");
      const claim = claimOn("occ_a");
      await stores.occurrences.claim(claim);
      await useSettings(useAdmin(server), { "maxmemory-policy": "allkeys-lru", maxmemory: "1gb" });
      const claimAnother = () => stores.occurrences.claim(claimOn("occ_b"));
      await vi.waitFor(() => expect(claimAnother()).rejects.toThrow(/allkeys-lru/), 10_000);

      expect(await stores.occurrences.renew(claim)).toBe(true);
      await stores.occurrences.finish(claim);
      expect(await stores.inspect("occ_a")).toMatchObject({ state: "finished" });
    });

    it("takes the TTL from a record of release 0.1 when a duplicate meets it", async () => {
      const admin = useAdmin(server);
      const { stores, prefix } = await useStores(server, "ioredis");
      await stores.occurrences.claim(claimOn("occ_first"));
      await storeAsRelease01(admin, `${prefix}v1:run:occ_old`);
      const text = await admin.get(`${prefix}v1:run:occ_old`);

      expect(await stores.occurrences.claim(claimOn("occ_old"))).toBe("finished");
      expect(await admin.pttl(`${prefix}v1:run:occ_old`)).toBe(-1);
      expect(await admin.get(`${prefix}v1:run:occ_old`)).toBe(text);
      expect(await admin.zscore(`${prefix}v1:index`, "run:occ_old")).toBe(text.split(" ")[2]);
    });
  });

  describe("a full server", () => {
    it("takes no new work, but renews, releases and records what it has", async () => {
      const admin = useAdmin(server);
      const { stores } = await useStores(server, "node-redis");
      const held = claimOn("occ_held");
      await stores.occurrences.claim(held);
      const { deliver, events } = receiverOn(stores, { handler: () => useSettings(admin, { maxmemory: 1 }) });

      expect(await deliver("occ_a")).toBe("handled");
      expect(await stores.inspect("occ_a")).toMatchObject({ state: "finished" });
      expect(await deliver("occ_b")).toBe("store_unavailable");
      expect(textOf(events.at(-1))).toMatch(/OOM/);

      expect(await stores.occurrences.renew(held)).toBe(true);
      await stores.occurrences.release(held);
      expect(await stores.running()).toEqual([]);
      await stores.occurrences.finish(claimOn("occ_never_claimed"));
      expect(await stores.inspect("occ_never_claimed")).toMatchObject({ state: "finished" });
    });

    it("still marks a strict hand-off as in doubt", async () => {
      const admin = useAdmin(server);
      const { stores } = await useStores(server, "node-redis");
      const { deliver, events } = receiverOn(stores, {
        strictOnceOnly: true,
        handler: ({ defer }) => useSettings(admin, { maxmemory: 1 }).then(() => defer()),
      });
      const completion = { token: "token", url: "https://greatwait.example/" };

      expect(await deliver("occ_a", { completion })).toBe("deferred");
      expect(events.map(({ code }) => code)).toEqual(["deferred"]);
    });

    it("gets room back from expired records, though it refuses every claim", async () => {
      const admin = await useEmptyServer();
      const { stores } = await useStores(server, "node-redis");
      const finish = (id) => stores.occurrences.finish(claimOn(id.padEnd(2000, "x"), { retainMs: 1 }));
      await Promise.all(occurrenceIds(2000).map(finish));
      await useSettings(admin, { maxmemory: (await usedMemory(admin)) - 4_000_000 });

      const claim = () => stores.occurrences.claim(claimOn("occ_new"));
      await expect(claim()).rejects.toThrow(/OOM/);
      expect(await until("room", claim)).toBe("claimed");
    });
  });

  describe("a user with few rights", () => {
    async function receiverAs(...rights) {
      const username = crypto.randomUUID();
      await useAdmin(server).acl("SETUSER", username, "on", ">password", "~*", "+@connection", ...rights);
      const clientOptions = { username, password: "password" };
      const { stores } = await useStores(server, "node-redis", { clientOptions });
      return { stores, ...receiverOn(stores) };
    }

    it("needs neither INFO, CONFIG nor SCAN, but only the documented commands", async () => {
      const commands = "eval evalsha time mget mset del pttl persist zadd zrem zrangebyscore";
      const { stores, deliver } = await receiverAs(...commands.split(" ").map((command) => `+${command}`));
      expect(await deliver("occ_a")).toBe("handled");
      expect(await deliver("occ_a")).toBe("duplicate_run");
      const claim = claimOn("occ_held");
      await stores.occurrences.claim(claim);
      expect(await stores.running()).toMatchObject([{ occurrenceId: "occ_held" }]);
      await stores.occurrences.release(claim);
      expect(await stores.running()).toEqual([]);
    });

    it("is told to add TIME", async () => {
      const { deliver, events } = await receiverAs("+@read", "+@write", "+@scripting");
      expect(await deliver("occ_a")).toBe("store_unavailable");
      expect(textOf(events[0])).toMatch(/its user needs \+time/);
    });

    it.each(["-zadd", "-@scripting"])("is told what is needed, with %s", async (right) => {
      const { deliver, events } = await receiverAs("+@all", right);
      expect(await deliver("occ_a")).toBe("store_unavailable");
      expect(textOf(events[0])).toMatch(/needs EVAL, .* ZADD/);
    });
  });

  it("passes a demoted primary's READONLY on as an error reply, so that the client can reconnect", async () => {
    const admin = useAdmin(server);
    const reconnectOnError = vi.fn(() => false);
    const { stores } = await useStores(server, "ioredis", { clientOptions: { reconnectOnError } });
    const primary = await startQuickRedis(name);
    onTestFinished(() => admin.replicaof("NO", "ONE").then(primary.stop));
    await admin.replicaof("127.0.0.1", primary.port);
    await expect(stores.occurrences.claim(claimOn("a"))).rejects.toThrow(/^READONLY/);
    await expect(stores.occurrences.finish(claimOn("a"))).rejects.toThrow(/^READONLY/);
    expect(reconnectOnError.mock.lastCall[0].message).toMatch(/^READONLY/);
  });

  it("fails only the call whose key holds something else, and leaves that key alone", async () => {
    const admin = useAdmin(server);
    const { stores, prefix } = await useStores(server, "node-redis");
    await admin.set(`${prefix}v1:run:text`, "x");
    const claims = ["a", "text", "b"].map((id) => stores.occurrences.claim(claimOn(id)));
    const results = await Promise.all(claims.map((claim) => claim.catch(({ code }) => code)));
    expect(results).toEqual(["claimed", "store_unavailable", "claimed"]);
    expect(await stores.running()).toHaveLength(2);
    expect(await admin.get(`${prefix}v1:run:text`)).toBe("x");
  });
});
