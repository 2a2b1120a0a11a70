import { type CallbackCompletion, readClaims } from "../claims/completion.js";
import { deliveryClaim, STORE_TIMEOUT_MS, settleClaims, storeClaim } from "../claims/held-claims.js";
import type { CallbackStores } from "../claims/stores.js";
import { type CallbackCompletionStatus, isCompletionTarget } from "../protocol/report.js";
import { CallbackError } from "../support/errors.js";
import { type CallbackEvent, emitter } from "../support/events.js";
import { checkFunctions, checkOption, checkStore } from "../support/options.js";
import { ignore, sleep, unlessAborted } from "../support/time.js";
import { runOf } from "./delivery.js";
import { type Send, sendReport } from "./send-report.js";

/** Options of `reportCallbackCompletion`. */
export interface CallbackCompletionOptions {
  /** The receiver's stores, through which a copy of a completion settles its claims. */
  stores?: CallbackStores | undefined;
  /** Stops the report and its retries. The claims are settled all the same. */
  signal?: AbortSignal | undefined;
  /** Replaces the global `fetch`. */
  fetch?: ((url: string, init: RequestInit) => Promise<Response>) | undefined;
  /** Gets the faults of `stores`, which never stop the report. */
  onEvent?: ((event: CallbackEvent) => unknown) | undefined;
}

async function settleCopy(
  completion: CallbackCompletion,
  succeeded: boolean,
  { stores, onEvent = ignore }: CallbackCompletionOptions,
): Promise<void> {
  if (!stores) return;
  checkStore(stores.occurrences, "stores.occurrences");
  checkStore(stores.replay, "stores.replay");
  const { run, delivery } = readClaims(completion.claims);
  const emit = emitter(onEvent);
  await settleClaims(
    storeClaim(stores.occurrences, run, STORE_TIMEOUT_MS, emit),
    storeClaim(stores.replay, deliveryClaim(delivery, run.owner), STORE_TIMEOUT_MS, emit),
    succeeded,
  );
}

/**
 * Ends work that was handed off with `delivery.defer()`: settles its claims, then tells Greatwait.
 * Throws `report_failed` if the report never lands. Claims that cannot be read still let the report go
 * out, and throw afterwards.
 *
 * @example
 * await reportCallbackCompletion(job.completion, "succeeded", { stores });
 */
export async function reportCallbackCompletion(
  completion: CallbackCompletion | undefined,
  status: CallbackCompletionStatus,
  options: CallbackCompletionOptions = {},
): Promise<void> {
  checkOption(status === "succeeded" || status === "failed", "status", '"succeeded" or "failed"');
  const { signal, fetch: send = fetch, onEvent = ignore } = options;
  checkFunctions({ fetch: send, onEvent });
  if (!isCompletionTarget(completion)) {
    const message = "completion must be an object with a token and an HTTPS (or loopback HTTP) url.";
    throw new CallbackError("invalid_completion", message);
  }

  const sendUnlessAborted: Send = (url, init) => {
    const either = signal ? AbortSignal.any([init.signal, signal]) : init.signal;
    either.throwIfAborted();
    // Raced as well, since a replacement for fetch may ignore its signal. Against each source, because
    // AbortSignal.any holds them weakly: Node can collect a timeout that has no listener of its own.
    return unlessAborted(unlessAborted(send(url, { ...init, signal: either }), init.signal), signal);
  };
  const pause = (ms: number) =>
    unlessAborted(sleep(ms), signal).catch((cause) => {
      throw new CallbackError("report_failed", "The completion report was aborted.", { cause });
    });

  const succeeded = status === "succeeded";
  const run = runOf(completion);
  const settling = run ? run.settle(succeeded) : settleCopy(completion, succeeded, options);
  await sendReport(completion, status, settling, sendUnlessAborted, pause);
}
