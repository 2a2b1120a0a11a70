import { describe, expect, it, onTestFinished, vi } from "vitest";
import { createRedisCallbackStores } from "../../../../dist/redis.js";
import { freePort, until } from "../../support/processes.js";
import { redisCommand, startRedis } from "../../support/servers.js";
import { claimOn, receiverOn, useServer, useStores } from "../harness.js";

const ids = Array.from({ length: 64 }, (_, id) => `occ_${id}`);

describe.each(["redis-server", "valkey-server"])("%s", (name) => {
  const server = useServer(() => startRedis({ name }));
  const command = (...args) => redisCommand(server.port, ...args);

  it.each([
    ["node-redis", "sendCommand"],
    ["ioredis", "call"],
  ])(
    "serves 64 callbacks with eight scripts through %s, and reloads a lost script",
    async (driver, method) => {
      const { client, stores } = await useStores(server, driver);
      const { sign, receive, deliver } = receiverOn(stores);
      await deliver("occ_first");
      await command("script", "flush");
      expect(await deliver("occ_first")).toBe("duplicate_run");

      const requests = await Promise.all(ids.map((id) => sign(id)));
      const send = vi.spyOn(client, method);
      const answers = await Promise.all(requests.map(receive));
      expect(answers.map(({ status }) => status)).toEqual(Array(64).fill(200));
      expect(send.mock.calls.length).toBeLessThanOrEqual(8);
    },
  );

  it("records work that ran when the server filled up meanwhile", async () => {
    const { stores } = await useStores(server, "node-redis");
    onTestFinished(() => command("config", "set", "maxmemory", "0"));
    const { deliver, events } = receiverOn(stores, {
      handler: () => command("config", "set", "maxmemory", "1"),
    });
    expect([await deliver("occ_a"), await deliver("occ_b")]).toEqual(["handled", "store_unavailable"]);
    expect(events[1].error.message).toMatch(/OOM/);
    expect(await stores.occurrences.claim(claimOn("occ_a"))).toBe("finished");
  });

  it("passes a demoted primary's READONLY on as an error reply, so that the client can reconnect", async () => {
    const { client, stores } = await useStores(server, "ioredis");
    client.options.reconnectOnError = vi.fn(() => false);
    const primary = await startRedis({ name });
    onTestFinished(() => command("replicaof", "no", "one").then(primary.stop));
    await command("replicaof", "127.0.0.1", `${primary.port}`);
    await expect(stores.occurrences.claim(claimOn("a"))).rejects.toThrow(/^READONLY/);
    expect(client.options.reconnectOnError.mock.lastCall[0].message).toMatch(/^READONLY/);
  });

  it("fails only the call whose key holds something else", async () => {
    const { stores, prefix } = await useStores(server, "node-redis");
    await command("set", `${prefix}v1:run:text`, "x");
    const results = await Promise.allSettled(
      ["a", "text", "b"].map((id) => stores.occurrences.claim(claimOn(id))),
    );
    expect(results.map(({ value, reason }) => value ?? reason.code)).toEqual([
      "claimed",
      "store_unavailable",
      "claimed",
    ]);
  });
});

it("works through a plain client on a cluster behind one address", async () => {
  const server = await startRedis({
    args: ["--cluster-enabled", "yes", "--cluster-port", `${await freePort()}`],
  });
  onTestFinished(server.stop);
  await redisCommand(server.port, "cluster", "addslotsrange", "0", "16383");
  await until("the cluster", async () => /state:ok/.test(await redisCommand(server.port, "cluster", "info")));
  const { stores } = await useStores(server, "ioredis");
  for (const expected of ["claimed", "busy"]) {
    expect(await Promise.all(ids.map((id) => stores.replay.claim(claimOn(id))))).toEqual(
      Array(64).fill(expected),
    );
  }
});

it("refuses an unknown client by name", () => {
  class Memcached {
    set() {}
    eval() {}
  }
  expect(() => createRedisCallbackStores({ client: new Memcached() })).toThrow(/not Memcached/);
  expect(() => createRedisCallbackStores({ client: Promise.resolve() })).toThrow(/not Promise/);
});
