import { builtinModule } from "../../support/runtime.js";

/** Whether a client is a `Proxy`, where the runtime can tell. */
export const isProxy = (client: unknown): boolean =>
  builtinModule("node:util")?.types.isProxy(client) === true;

/**
 * Whether a client's `method` is the driver's own: not behind a proxy, and defined by the class that defines
 * `sibling`. Anything else may pick its server from its caller's context, so calls cannot share a round trip.
 */
export function isDriversOwn(client: object, method: string, sibling: string): boolean {
  if (isProxy(client)) return false;
  let owner: object | null = client;
  while (owner && !Object.hasOwn(owner, method)) owner = Object.getPrototypeOf(owner);
  return owner !== null && owner !== client && Object.hasOwn(owner, sibling);
}
