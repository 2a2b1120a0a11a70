import type { CallbackOutcomeCode } from "../protocol/outcomes.js";
import { ignore } from "./time.js";

/** A fault that does not decide the answer to a request. */
export type CallbackFaultCode =
  | "finish_failed"
  | "release_failed"
  | "renew_failed"
  | "lease_lost"
  | "run_timed_out"
  | "deferred_failed"
  | "report_failed";

/** What `onEvent` gets: one event for each request, and one for each background fault. */
export interface CallbackEvent {
  code: CallbackOutcomeCode | CallbackFaultCode;
  /** The cause and the cure, for a person. */
  message: string;
  /** The status answered. Background faults have none. */
  status?: number;
  /** From the headers, once they are well formed. Unproven if the request was refused. */
  deliveryId?: string;
  occurrenceId?: string;
  keyId?: string;
  /** From the request's arrival to its answer. */
  durationMs?: number;
  error?: unknown;
}

/** Takes one request's events. Never throws. */
export type Emit = (event: CallbackEvent) => void;

/** Calls a user's hook so that neither a throw nor a rejection changes anything. */
export function callHook<Args extends unknown[]>(hook: (...args: Args) => unknown, ...args: Args): void {
  (async () => hook(...args))().catch(ignore);
}

/** Makes one request's `Emit`, which adds `ids` as they stand at the time. */
export const emitter = (onEvent: (event: CallbackEvent) => unknown, ids?: EventIds): Emit =>
  onEvent === ignore ? ignore : (event) => callHook(onEvent, { ...event, ...ids });

/** A request's ids, filled in once its headers are known to be well formed. */
export type EventIds = Pick<CallbackEvent, "deliveryId" | "occurrenceId" | "keyId">;
