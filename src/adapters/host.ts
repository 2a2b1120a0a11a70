// All that is known of hosts: whether work can go on after the answer, and how to ask for that.
import type { CallbackRequest } from "../protocol/request.js";
import { checkFunctions, checkOption } from "../support/options.js";
import { builtinModule, isWorkers } from "../support/runtime.js";
import { hasMethods } from "../support/values.js";

/** Options of the Node and Fetch adapters. Each overrides what the adapter finds out about the host. */
export interface CallbackHostOptions {
  /** The host's way to stay alive after the answer. It gets one promise for all of a request's work. */
  waitUntil?: CallbackRequest["waitUntil"];
  /**
   * Whether `defer(work)` ends before the answer, which is then 200 or 500 instead of 202.
   * By default, only on a host that is known to freeze and has no `waitUntil`.
   */
  awaitDeferred?: boolean | undefined;
}

interface WaitUntilHolder {
  waitUntil(work: Promise<unknown>): unknown;
}

const globals = globalThis as unknown as {
  [requestContext: symbol]: { get?(): unknown } | undefined;
  Netlify?: { context?: unknown };
  /** Supabase's. In Next's edge runtime it is a string. */
  EdgeRuntime?: unknown;
  Deno?: { permissions?: { querySync?(query: { name: "env"; variable: string }): { state: string } } };
};

/** Each of these is set by a host that takes the processor away once the answer is sent. */
const FREEZING_HOST_VARIABLES = [
  "AWS_LAMBDA_FUNCTION_NAME",
  "DENO_DEPLOY",
  "FUNCTIONS_WORKER_RUNTIME", // Azure Functions
  "K_SERVICE", // Cloud Run, Cloud Functions and Firebase
  "VERCEL",
];

function isVariableSet(variable: string): boolean {
  // Deno throws or prompts on a read that it has not allowed. Asking whether it is allowed does neither.
  const state = globals.Deno?.permissions?.querySync?.({ name: "env", variable }).state ?? "granted";
  return state === "granted" && Boolean(globalThis.process?.env?.[variable]);
}

const hostFreezes = (): boolean =>
  isWorkers() || Boolean(globals.Netlify) || FREEZING_HOST_VARIABLES.some(isVariableSet);

/** The `waitUntil` of the request being served: from its arguments, or from where a host publishes it. */
function findWaitUntil(hostArguments: unknown[]): CallbackRequest["waitUntil"] {
  const holder = [
    ...hostArguments,
    globals[Symbol.for("@vercel/request-context")]?.get?.(),
    globals[Symbol.for("@next/request-context")]?.get?.(),
    globals.Netlify?.context,
    globals.EdgeRuntime,
    isWorkers() && builtinModule("cloudflare:workers"),
  ].find((value): value is WaitUntilHolder => hasMethods(value, "waitUntil"));
  return holder?.waitUntil.bind(holder);
}

/**
 * Checks an adapter's options, and makes the function that says how one request's deferred work is kept
 * alive. That function takes whatever the host passed after the request.
 */
export function createHostLookup(
  options: CallbackHostOptions = {},
): (...hostArguments: unknown[]) => CallbackHostOptions {
  checkOption(options && typeof options === "object", "options", "an object");
  const { waitUntil: givenWaitUntil, awaitDeferred } = options;
  if (givenWaitUntil !== undefined) checkFunctions({ waitUntil: givenWaitUntil });
  checkOption(
    awaitDeferred === undefined || typeof awaitDeferred === "boolean",
    "awaitDeferred",
    "a boolean",
  );

  // Kept from the first request, since reading variables is slow.
  let freezes: boolean | undefined;
  return (...hostArguments) => {
    const waitUntil = givenWaitUntil ?? findWaitUntil(hostArguments);
    freezes ??= hostFreezes();
    return { waitUntil, awaitDeferred: awaitDeferred ?? (!waitUntil && freezes) };
  };
}
