import type { Backend } from "./backend.js";
import type { ReplayStore } from "./stores.js";
import type { SomeStores } from "./through-stores.js";

// Registered, so that the ESM and CommonJS copies of the package agree.
const BACKEND = Symbol.for("greatwait.backend.v1");

/** The note holds the method too, so that a wrapper that copies its properties is not taken for ours. */
type Method = object & { [BACKEND]?: { backend: Backend; method: object } };

/** Notes which backend is behind each of a store's methods. */
export function markShipped<Store extends Record<string, object>>(store: Store, backend: Backend): Store {
  for (const method of Object.values(store)) {
    Object.defineProperty(method, BACKEND, { value: { backend, method } });
  }
  return store;
}

function backendBehind(method: Method | undefined): Backend | undefined {
  const mark = method?.[BACKEND];
  return mark?.method === method ? mark?.backend : undefined;
}

/**
 * The one backend behind both stores, if they are as a factory of ours made them. Stores that a user wrote,
 * wrapped or mixed have none, and get each call through their own methods.
 */
export function backendOf({ occurrences, replay }: SomeStores): Backend | undefined {
  const backend = backendBehind(occurrences?.renew);
  const isIntact = (store: ReplayStore<never> | undefined) =>
    [store?.claim, store?.finish, store?.release].every((method) => backendBehind(method) === backend);
  return isIntact(occurrences) && isIntact(replay) ? backend : undefined;
}
