// What the JavaScript runtime offers. What the host allows after an answer is in `adapters/host.ts`.

/** Whether this is workerd, where one request may not wait for another's I/O. */
export const isWorkers = (): boolean => globalThis.navigator?.userAgent === "Cloudflare-Workers";

/** Whether the runtime has Node's globals. Next's edge runtime has stubs that throw, and no `versions`. */
export const isNodeLike = (): boolean => Boolean(globalThis.process?.versions);

/** One of the runtime's own modules. Asked for at run time, so that bundlers for edge runtimes see no import. */
export const builtinModule = ((id: string) =>
  isNodeLike() ? globalThis.process.getBuiltinModule?.(id) : undefined) as {
  <Id extends keyof Builtins>(id: Id): Builtins[Id] | undefined;
  (id: string): object | undefined;
};

interface Builtins {
  "node:crypto": typeof import("node:crypto");
  "node:http": typeof import("node:http");
  "node:os": typeof import("node:os");
  "node:util": typeof import("node:util");
  "node:v8": typeof import("node:v8");
}

/** Whether this is a process of its own, as on Node, Bun and Deno, whose requests may share work. */
export const isOwnProcess = (): boolean => isNodeLike() && !isWorkers();

/** This host and process, as `host:pid`. Deno would ask for a permission. */
export const processName = (): string =>
  isOwnProcess() && !("Deno" in globalThis)
    ? `${builtinModule("node:os")?.hostname().slice(0, 64) ?? "unknown"}:${process.pid}`
    : "unknown";

/** The most memory that this process's heap may take, where the runtime tells. */
export const heapLimitBytes = (): number | undefined =>
  isOwnProcess() ? builtinModule("node:v8")?.getHeapStatistics().heap_size_limit : undefined;
