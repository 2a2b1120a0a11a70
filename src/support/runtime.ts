// What the JavaScript runtime offers. What the host allows after an answer is in `adapters/host.ts`.

/** Whether this is workerd, where one request may not wait for another's I/O. */
export const isWorkers = (): boolean => globalThis.navigator?.userAgent === "Cloudflare-Workers";

/** Whether the runtime has Node's globals. Next's edge runtime has stubs that throw, and no `versions`. */
export const isNodeLike = (): boolean => Boolean(globalThis.process?.versions);

/** Node's own modules. Asked for at run time, so that bundlers for edge runtimes see no Node import. */
export const nodeModules = (): Partial<Pick<NodeJS.Process, "getBuiltinModule">> =>
  isNodeLike() ? globalThis.process : {};

function readProcessName(): string {
  // Deno would ask for a permission, and a Worker has no host of its own.
  if (!isNodeLike() || isWorkers() || "Deno" in globalThis) return "unknown";
  const host = nodeModules().getBuiltinModule?.("node:os")?.hostname() ?? "unknown";
  return `${host.replace(/[^\w.-]/g, "_").slice(0, 64)}:${process.pid}`;
}

let name: string | undefined;

/** This host and process, as `host:pid`. */
export function processName(): string {
  name ??= readProcessName();
  return name;
}

/** The most memory that this process's heap may take, where the runtime tells. */
export function heapLimitBytes(): number | undefined {
  if (isWorkers()) return undefined;
  return nodeModules().getBuiltinModule?.("node:v8")?.getHeapStatistics().heap_size_limit;
}
