// The fixtures are dumps of what format version 1 stored. They never change: every release must open them.
import { readFileSync } from "node:fs";
import { describe, expect, it } from "vitest";
import { BACKENDS } from "./backends.js";
import { claimOn, useServer, useStores } from "./harness.js";

const fixture = (name) => readFileSync(new URL(`../../fixtures/format-v1/${name}`, import.meta.url), "utf8");

describe.each([
  ["PostgreSQL", "pg", ({ client }) => client.query(fixture("postgres.sql"))],
  ["SQLite", "node:sqlite", ({ client }) => client.exec(fixture("sqlite.sql"))],
  ["Redis", "ioredis", ({ client }) => client.mset(JSON.parse(fixture("redis.json")))],
])("%s", (name, driver, load) => {
  const server = useServer(BACKENDS[name].start);

  it("opens format version 1 under the default prefix", async () => {
    const opened = await useStores(server, driver, { prefix: undefined });
    await load(opened);
    const { occurrences, replay, inspect } = opened.stores;
    const claim = (id, fields) => occurrences.claim(claimOn(id, fields));

    expect(await inspect("occ_leased")).toMatchObject({ state: "running", lease: { holder: "unknown" } });
    expect(await inspect("occ_redelivered", { namespace: "tenant" })).toEqual({
      state: "finished",
      automaticFinished: false,
      redeliveryFinished: 10,
    });
    if (BACKENDS[name].sql) expect(await claim("occ_committed")).toBe("finished");
    expect(await claim("occ_automatic")).toBe("finished");
    expect(await claim("occ_automatic", { redeliveryAttempt: 2 })).toBe("claimed");
    expect(await claim("tenant:occ_redelivered", { redeliveryAttempt: 10 })).toBe("finished");
    expect(await claim("tenant:occ_redelivered")).toBe("claimed");
    expect(await claim("occ_strict", { redeliveryAttempt: 2, strictOnceOnly: true })).toBe("finished");
    expect(await claim("occ_leased")).toBe("busy");
    expect(await occurrences.renew(claimOn("occ_leased", { owner: "owner-1" }))).toBe(true);
    expect(await replay.claim(claimOn("dlv_leased"))).toBe("busy");
    expect(await replay.claim(claimOn("dlv_finished"))).toBe("finished");
  });
});
