import { checkOption } from "../../support/options.js";
import { describeType, fieldOf, hasMethods } from "../../support/values.js";
import { isDriversOwn } from "../shared/driver.js";

/** The part of Upstash's client that is used here. */
interface UpstashClient {
  eval(script: string, keys: string[], args: string[]): Promise<unknown>;
  evalsha(digest: string, keys: string[], args: string[]): Promise<unknown>;
  scan(cursor: string, options: { match: string; count: number }): Promise<unknown>;
  createScript: unknown;
}

/**
 * An ioredis or node-redis client, cluster, pool or sentinel, or the client of Bun or Upstash. An object of
 * your own needs one method: `call(command, args)`, or `sendCommand([command, ...args])`.
 */
export type RedisClient =
  | { call(command: string, args: string[]): Promise<unknown> }
  | { sendCommand(args: string[]): Promise<unknown> }
  | { sendCommand(...args: never[]): Promise<unknown> }
  | { send(command: string, args: string[]): Promise<unknown>; hmget: unknown }
  | UpstashClient;

/** Sends one raw command. A cluster's client sends it to the node that has `key`. */
export type Send = (command: string, args: string[], key?: string) => Promise<unknown>;

/** A client, reduced to raw commands: the clients' own option formats differ, and ignore each other's. */
export interface Connection {
  /** For error messages. */
  name: string;
  send: Send;
  /** Whether it is a driver itself. A wrapper may pick a server from its caller's context, call by call. */
  isDriver: boolean;
  /** The way to each primary, on a cluster's client only. */
  primaries?: (() => Promise<Send[]>) | undefined;
  /** A prefix that the client was given, but leaves out of raw commands. */
  unappliedPrefix?: string | undefined;
}

interface Ioredis {
  call(command: string, args: string[]): Promise<unknown>;
  createBuiltinCommand(command: string): { string(args: string[]): Promise<unknown> };
  nodes(role: "master"): Ioredis[];
  isCluster?: boolean;
  options?: { enableAutoPipelining?: boolean };
}

interface NodeRedis {
  sendCommand(...args: unknown[]): Promise<unknown>;
  nodeClient(node: unknown): Promise<NodeRedis>;
  masters: unknown[];
  options?: { legacyMode?: boolean; keyPrefix?: unknown };
  _keyPrefix?: unknown;
}

function ioredis(client: Ioredis): Connection {
  // Before version 6, auto-pipelining drops the command of `call`, and sends a cluster's scripts to the
  // wrong node. A method from `createBuiltinCommand` is never auto-pipelined.
  const sendOn =
    (target: Ioredis): Send =>
    (command, args) =>
      target.options?.enableAutoPipelining
        ? target.createBuiltinCommand(command).string.call(target, args)
        : target.call(command, args);
  return {
    name: "ioredis",
    send: sendOn(client),
    isDriver: isDriversOwn(client, "call", "createBuiltinCommand"),
    primaries: client.isCluster ? async () => client.nodes("master").map(sendOn) : undefined,
  };
}

function nodeRedis(client: NodeRedis): Connection {
  // Overrides a client's own mapping, which may turn text into buffers.
  const options = { typeMapping: {} };
  const isReadonly = false;
  const isCluster = hasMethods(client, "getSlotMaster");
  const isSentinel = hasMethods(client, "getMasterNode") || hasMethods(client, "release");
  const isDriver = isDriversOwn(client, "sendCommand", "MULTI");
  const prefix = client.options?.keyPrefix ?? client._keyPrefix;

  const send: Send = (command, args, key) => {
    if (isCluster) return client.sendCommand(key, isReadonly, [command, ...args], options);
    if (isSentinel) return client.sendCommand(isReadonly, [command, ...args], options);
    return client.sendCommand([command, ...args], options);
  };
  const primaries = () =>
    Promise.all(client.masters.map(async (node) => nodeRedis(await client.nodeClient(node)).send));
  return {
    name: "node-redis",
    send,
    isDriver,
    primaries: isCluster ? primaries : undefined,
    // It may be a buffer.
    unappliedPrefix: prefix ? String(prefix) : undefined,
  };
}

function upstash(client: UpstashClient): Connection {
  const send: Send = (command, [first = "", ...rest]) => {
    if (command === "scan") {
      const [, match = "", , count] = rest;
      return client.scan(first, { match, count: Number(count) });
    }
    const [keyCount, ...values] = rest;
    const keys = values.splice(0, Number(keyCount));
    return command === "eval" ? client.eval(first, keys, values) : client.evalsha(first, keys, values);
  };
  // Its client is a proxy, like some wrappers, and shares a request among calls by itself.
  return { name: "Upstash", send, isDriver: false };
}

/** Refuses the clients that look like node-redis, but take callbacks and give no reply. */
function refuseCallbackClients(client: unknown): void {
  const isLegacyMode = fieldOf(fieldOf(client, "options"), "legacyMode");
  checkOption(
    !isLegacyMode,
    "client",
    "a node-redis client without legacyMode: pass client.duplicate({ legacyMode: false }), connected",
  );
  const isLegacyView = describeType(client) === "RedisLegacyClient";
  checkOption(!isLegacyView, "client", "the node-redis client itself, not its legacy()");
  checkOption(
    !hasMethods(client, "internal_send_command"),
    "client",
    "node-redis 4 or later, not node-redis 3",
  );
}

/** Adapts a client, or refuses it by name. */
export function connectionOf(client: RedisClient): Connection {
  const expected = `a connected node-redis, ioredis, Upstash or Bun client, not ${describeType(client)}`;
  // Every function has a `call`.
  checkOption(typeof client === "object", "client", expected);
  refuseCallbackClients(client);
  const has = (...methods: string[]) => hasMethods(client, ...methods);

  if (has("call", "createBuiltinCommand")) return ioredis(client as Ioredis);
  if (has("sendCommand", "evalSha")) return nodeRedis(client as NodeRedis);
  if (has("evalsha", "createScript")) return upstash(client as UpstashClient);
  if (has("send", "hmget")) {
    const bun = client as { send: Send };
    const send: Send = (command, args) => bun.send(command.toUpperCase(), args);
    return { name: "Bun's Redis client", send, isDriver: isDriversOwn(client, "send", "hmget") };
  }

  checkOption(has("call") || has("sendCommand"), "client", expected);
  const send: Send = has("call")
    ? (command, args) => (client as Ioredis).call(command, args)
    : (command, args) => (client as NodeRedis).sendCommand([command, ...args]);
  return { name: "The Redis client", send, isDriver: false };
}
