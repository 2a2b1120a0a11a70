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
export function callHook(call: () => unknown): void {
  (async () => call())().catch(ignore);
}

/** Where the events of one request or job go, and what they all say. */
export interface Events {
  onEvent: OnEvent | undefined;
  /** Fields that are added to every event. */
  known: Omit<CallbackEvent, "code" | "message">;
  /** Secrets and tokens, to be kept out of every event's text. */
  secrets: unknown[];
}

/** Starts the events of one request or job. */
export const eventsFor = (onEvent?: OnEvent): Events => ({ onEvent, known: {}, secrets: [] });

/** Gives the user an event. Never throws. */
export function emit(
  { onEvent, known, secrets }: Events,
  { code, message, error }: CallbackEvent,
  answer?: Pick<CallbackEvent, "status" | "durationMs">,
): void {
  if (!onEvent) return;
  callHook(() => {
    const event: CallbackEvent = { code, message, ...answer, ...known };
    if (error !== undefined) {
      const cause = describeCause(error, secrets);
      event.error = error;
      event.cause = cause;
      if (cause.message.startsWith(message)) event.message = cause.message;
      else if (cause.message) event.message += ` Cause: ${cause.message}`;
      // A logger would print the error's own fields, and an HTTP client's holds what it sent.
      Object.defineProperty(event, "error", { enumerable: false });
    }
    return onEvent(event);
  });
}
