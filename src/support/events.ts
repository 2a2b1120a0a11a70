import { type CallbackEventCause, describeCause } from "./cause.js";
import type { CallbackFaultCode, CallbackOutcomeCode } from "./codes.js";
import { ignore } from "./time.js";

/** What `onEvent` gets: one event for each request, and one for each background fault. */
export interface CallbackEvent {
  code: CallbackOutcomeCode | CallbackFaultCode;
  /** The cause and the cure, for a person. */
  message: string;
  /** The status answered. Background faults have none. */
  status?: number;
  /** From the request's arrival to its answer. */
  durationMs?: number;
  /** From the headers, once they are well formed. Unproven if the request was refused. */
  deliveryId?: string;
  occurrenceId?: string;
  keyId?: string;
  /** From the envelope, once it is verified. */
  scheduleId?: string;
  attempt?: number;
  trigger?: { kind: "automatic" } | { kind: "redelivery"; sourceAttemptId: string };
  /** On `in_progress`: the host and process that hold the run, and since when, if the store can tell. */
  holder?: string;
  since?: Date;
  /** Exactly what was thrown. It is not enumerable, so loggers and JSON pass it over. */
  error?: unknown;
  /** The same as plain data for a JSON log, with the request's secret and token blanked out. */
  cause?: CallbackEventCause;
}

/** A user's `onEvent`. */
export type OnEvent = (event: CallbackEvent) => unknown;

/** Calls a user's hook so that neither a throw nor a rejection changes anything. */
export function callHook<Args extends unknown[]>(hook: (...args: Args) => unknown, ...args: Args): void {
  (async () => hook(...args))().catch(ignore);
}

type Known = Omit<CallbackEvent, "code" | "message">;

/** The events of one request or job. */
export class Events {
  readonly #known: Known = {};
  readonly #secrets: string[] = [];
  readonly #onEvent: OnEvent | undefined;
  readonly #startedAt: number;

  constructor(onEvent: OnEvent | undefined) {
    this.#onEvent = onEvent;
    this.#startedAt = onEvent ? performance.now() : 0;
  }

  /** Adds fields to every later event. */
  learn(fields: Known): void {
    if (this.#onEvent) Object.assign(this.#known, fields);
  }

  /** Keeps a secret or a token out of the text of later events. */
  hide(secret: unknown): void {
    if (this.#onEvent && typeof secret === "string" && secret) this.#secrets.push(secret);
  }

  /** Gives the user an event. Never throws. */
  emit(event: CallbackEvent): void {
    const onEvent = this.#onEvent;
    if (onEvent) callHook(() => onEvent(this.#completed(event)));
  }

  /** Gives the user the event that ends a request. */
  emitAnswer(outcome: CallbackEvent, status: number): void {
    if (this.#onEvent) this.emit({ ...outcome, status, durationMs: performance.now() - this.#startedAt });
  }

  #completed(given: CallbackEvent): CallbackEvent {
    const event = { ...given, ...this.#known };
    if (event.error === undefined) return event;
    event.cause = describeCause(event.error, this.#secrets);
    if (event.cause.message.startsWith(event.message)) event.message = event.cause.message;
    else if (event.cause.message) event.message += ` Cause: ${event.cause.message}`;
    // A logger would print the error's own fields, and an HTTP client's error holds what it sent.
    return Object.defineProperty(event, "error", { enumerable: false });
  }
}
