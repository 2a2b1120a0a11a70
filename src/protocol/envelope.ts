/** Why a delivery was sent: by the schedule and its retries, or because a person asked. */
export type CallbackTrigger = { kind: "automatic" } | { kind: "redelivery"; sourceAttemptId: string };

/** Where, and by when, deferred work is reported. */
export interface CallbackCompletionTarget {
  /** A secret: keep it out of logs and URLs. */
  token: string;
  url: string;
  /** An ISO instant. */
  deadline: string;
}

/** The signed body of a delivery, as Greatwait sent it. Unknown fields are kept. */
export interface CallbackEnvelope {
  version: string;
  type: string;
  scheduleId: string;
  occurrenceId: string;
  /** An ISO instant. */
  plannedFor: string;
  attempt: number;
  trigger: CallbackTrigger;
  completion?: CallbackCompletionTarget;
  data: unknown;
  [field: string]: unknown;
}

/** A callback that Greatwait is proven to have sent. */
export interface Authentic {
  rawBody: Uint8Array;
  envelope: CallbackEnvelope;
  deliveryId: string;
}

/** Whether a value can be an attempt number. */
export const isAttempt = (value: unknown): value is number =>
  Number.isSafeInteger(value) && (value as number) > 0;

/** Whether a person asked for this delivery. */
export const isRedelivery = (envelope: CallbackEnvelope): boolean => envelope.trigger?.kind === "redelivery";

/** The trigger. An unknown or missing kind counts as automatic, which never reruns finished work. */
export const triggerOf = (envelope: CallbackEnvelope): CallbackTrigger =>
  isRedelivery(envelope) ? envelope.trigger : { kind: "automatic" };

let decoder: TextDecoder | undefined;

/** Parses a verified body. Gives `undefined` only if the pipeline could not work with it. */
export function parseEnvelope(body: Uint8Array): CallbackEnvelope | undefined {
  decoder ??= new TextDecoder();
  try {
    const envelope: CallbackEnvelope = JSON.parse(decoder.decode(body));
    const usable =
      typeof envelope.occurrenceId === "string" && (!isRedelivery(envelope) || isAttempt(envelope.attempt));
    return usable ? envelope : undefined;
  } catch {
    // The parser's error is dropped because it quotes the body, which holds the completion token.
    return undefined;
  }
}
