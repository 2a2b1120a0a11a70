// What the Redis tests share.
import { Redis } from "ioredis";
import { onTestFinished } from "vitest";
import { startRedis } from "../../support/servers.js";

/** A server that keeps nothing on disk, for tests that never restart it. */
export const startQuickRedis = (name = "redis-server", ...args) => startRedis({ name, args });

/** A connection of the test's own, to set a server up and look into it. */
export function useAdmin({ port }) {
  const admin = new Redis({ host: "127.0.0.1", port });
  onTestFinished(() => admin.disconnect());
  return admin;
}

/** Changes a server's settings until the test ends. */
export async function useSettings(admin, settings) {
  for (const [name, value] of Object.entries(settings)) {
    const [, before] = await admin.config("GET", name);
    onTestFinished(() => admin.config("SET", name, before));
    await admin.config("SET", name, value);
  }
}

/** How often each command has run since `CONFIG RESETSTAT`, within scripts too. */
export async function commandCounts(admin) {
  const lines = (await admin.info("commandstats")).matchAll(/^cmdstat_(\w+):calls=(\d+)/gm);
  return Object.fromEntries(Array.from(lines, ([, command, calls]) => [command, Number(calls)]));
}

/** That many occurrence ids. */
export const occurrenceIds = (count, name = "occ") => Array.from({ length: count }, (_, n) => `${name}_${n}`);

/** Stores a record as release 0.1 did: with a TTL, and in no index. */
export function storeAsRelease01(admin, key, { owner, ms = 600_000 } = {}) {
  const until = Date.now() + ms;
  return admin.set(key, owner ? `0 0 0 ${until} ${owner}` : `1 0 ${until} 0 `, "PXAT", until);
}
