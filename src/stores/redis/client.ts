import { checkOption } from "../../support/options.js";
import { describeClient, hasMethods } from "../shared/calls.js";

/** The part of an ioredis or node-redis client, cluster, pool or sentinel that is used here. */
export type RedisClient =
  | { call(command: string, args: string[]): Promise<unknown> }
  | { sendCommand(...args: never[]): Promise<unknown> };

/** A client, reduced to raw commands: the clients' own option formats differ, and ignore each other's. */
export interface RedisConnection {
  /** Runs `evalsha` or `eval`. */
  evaluate(command: string, script: string, keys: string[], argument: string): Promise<unknown>;
  /** Whether the keys of one command must share a slot. */
  isCluster: boolean;
}

interface AnyClient {
  call(command: string, args: string[]): Promise<unknown>;
  sendCommand(...args: unknown[]): Promise<unknown>;
  isCluster?: boolean;
}

/** Adapts a client, or refuses it by name. */
export function connectionOf(given: RedisClient): RedisConnection {
  const client = given as AnyClient;
  if (hasMethods(client, "call", "defineCommand")) {
    return {
      evaluate: (command, script, keys, argument) =>
        client.call(command, [script, `${keys.length}`, ...keys, argument]),
      isCluster: client.isCluster === true,
    };
  }

  const expected = `a node-redis or ioredis client, not ${describeClient(client)}`;
  checkOption(hasMethods(client, "sendCommand", "evalSha"), "client", expected);
  const isCluster = hasMethods(client, "getSlotMaster");
  const isSentinel = hasMethods(client, "getMasterNode");
  return {
    evaluate(command, script, keys, argument) {
      const args = [command, script, `${keys.length}`, ...keys, argument];
      if (isCluster) return client.sendCommand(keys[0], false, args);
      return isSentinel ? client.sendCommand(false, args) : client.sendCommand(args);
    },
    isCluster,
  };
}
