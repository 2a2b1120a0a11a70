// Compiled, never run: each real client is accepted with no cast.
import { Redis as Upstash } from "@upstash/redis";
import { Cluster, Redis } from "ioredis";
import { Redis as Redis5 } from "ioredis5";
import { createClient, createClientPool, createCluster, createSentinel } from "redis";
import { createClient as createClient4 } from "redis4";
import { createClient as createClient5 } from "redis5";
import type { RedisClient } from "../../../../src/stores/redis/index.js";

export const accepted: RedisClient[] = [
  createClient(),
  createClientPool(),
  createCluster({ rootNodes: [] }),
  createSentinel({ name: "main", sentinelRootNodes: [] }),
  createClient5(),
  createClient4(),
  new Redis(),
  new Cluster([]),
  new Redis5(),
  new Upstash({ url: "", token: "" }),
  { call: (command: string, args: string[]) => new Redis().call(command, args) },
  { sendCommand: (args: string[]) => createClient().sendCommand(args) },
];

// @ts-expect-error: a client that is still connecting.
export const pending: RedisClient = createClient().connect();
