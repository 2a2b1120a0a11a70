import { fieldOf } from "../support/values.js";
import type { Backend } from "./backend.js";
import type { CallbackStores } from "./stores.js";

// Registered, so that the ESM and CommonJS copies of the package agree.
const BACKEND = Symbol.for("greatwait.backend.v1");

/** Notes which backend is behind each of a store's methods. */
export function markShipped<Store extends object>(store: Store, backend: Backend): Store {
  for (const [name, method] of Object.entries(store)) {
    Object.defineProperty(method, BACKEND, { value: { backend, store, name } });
  }
  return store;
}

function backendOfStore(store: object, methods: string[]): unknown {
  const marks = methods.map((name) => {
    const mark = fieldOf(fieldOf(store, name), BACKEND);
    return fieldOf(mark, "store") === store && fieldOf(mark, "name") === name ? mark : undefined;
  });
  return marks.every(Boolean) ? fieldOf(marks[0], "backend") : undefined;
}

/**
 * The one backend behind both stores, if they are as a factory of ours made them. Stores that a user wrote,
 * wrapped or mixed have none, and get each call through their own methods.
 */
export function backendOf({ occurrences, replay }: CallbackStores): Backend | undefined {
  const backend = backendOfStore(occurrences, ["claim", "renew", "finish", "release"]);
  const shared = backend === backendOfStore(replay, ["claim", "finish", "release"]);
  return shared ? (backend as Backend | undefined) : undefined;
}
