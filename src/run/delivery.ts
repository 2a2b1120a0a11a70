import { type CallbackCompletion, writeClaims } from "../claims/completion.js";
import {
  type Authentic,
  type CallbackEnvelope,
  type CallbackTrigger,
  triggerOf,
} from "../protocol/envelope.js";
import { isCompletionTarget } from "../protocol/report.js";
import { CallbackError } from "../support/errors.js";
import { isObject } from "../support/values.js";
import { linkToRun, RUN } from "./link.js";
import { defer, idempotencyKeyOf, type Run } from "./run.js";

/**
 * What a handler gets. Logging or serializing it shows no token. It is declared as a class only so that
 * TypeScript knows that `{ ...delivery }` leaves the getters out.
 */
export declare class CallbackDelivery<Data = unknown> {
  readonly scheduleId: string;
  readonly occurrenceId: string;
  readonly deliveryId: string;
  /** When the occurrence was due, as an ISO instant. */
  readonly plannedFor: string;
  /** An unknown or missing kind is given as automatic. */
  readonly trigger: CallbackTrigger;
  readonly attempt: number;
  /** The user's own JSON: the output of `schema`, if there is one. */
  readonly data: Data;
  /** The same for every try of one run. Pass it to services that take such a key. */
  readonly idempotencyKey: string;
  /**
   * Answers 202 and finishes later. With `work`, the receiver runs it after the handler, then reports.
   * Without, the work goes elsewhere, to `runCallbackJob`.
   */
  readonly defer: (work?: () => unknown) => void;
  /** Aborts at `maxRunMs` or when the lease is lost. Once it is taken, a return after the abort is a failure. */
  get signal(): AbortSignal;
  /** The whole signed body, parsed. It holds the completion token. */
  get envelope(): CallbackEnvelope;
  /** The signed bytes. They hold the completion token. */
  get rawBody(): Uint8Array;
  /** For `runCallbackJob`; `undefined` if Greatwait sent no usable one. It holds the token. */
  get completion(): CallbackCompletion | undefined;
}

/**
 * Makes a delivery's `defer`. It is not written in the constructor, since V8 keeps a function that is assigned
 * straight to a field in its old generation, and with it all that the request holds.
 */
const deferrerFor =
  (delivery: CallbackDelivery, run: Run, now: () => number): CallbackDelivery["defer"] =>
  (work) => {
    const { completion } = delivery;
    if (!completion) throw new CallbackError("invalid_defer", "defer() needs a valid completion.");
    defer(run, work, Date.parse(completion.deadline) - now() || 0);
  };

/** Whatever holds the token is a getter on the prototype, which loggers and JSON pass over. */
export class Delivery implements CallbackDelivery {
  readonly scheduleId: string;
  readonly occurrenceId: string;
  readonly deliveryId: string;
  readonly plannedFor: string;
  readonly trigger: CallbackTrigger;
  readonly attempt: number;
  readonly data: unknown;
  readonly idempotencyKey: string;
  readonly defer: CallbackDelivery["defer"];
  readonly #run: Run;
  readonly #callback: Authentic;
  #completion: CallbackCompletion | undefined;

  constructor(run: Run, callback: Authentic, data: unknown, now: () => number) {
    const { envelope } = callback;
    this.#run = run;
    this.#callback = callback;
    this.scheduleId = envelope.scheduleId;
    this.occurrenceId = envelope.occurrenceId;
    this.deliveryId = callback.deliveryId;
    this.plannedFor = envelope.plannedFor;
    this.trigger = triggerOf(envelope);
    this.attempt = envelope.attempt ?? 1;
    this.data = data;
    this.idempotencyKey = idempotencyKeyOf(run.call);
    this.defer = deferrerFor(this, run, now);
  }

  get [RUN](): Run {
    return this.#run;
  }

  get signal(): AbortSignal {
    return linkToRun(this.#run.lease.takeSignal(), this.#run);
  }

  get completion(): CallbackCompletion | undefined {
    const target = this.envelope.completion;
    if (isCompletionTarget(target)) {
      this.#completion ??= linkToRun({ ...target, claims: writeClaims(this.#run.call) }, this.#run);
    }
    return this.#completion;
  }

  get rawBody(): Uint8Array {
    return this.#callback.rawBody;
  }

  get envelope(): CallbackEnvelope {
    const { envelope } = this.#callback;
    // Linked too, or a report through the envelope's own completion would leave the run unrecorded.
    if (isObject(envelope.completion)) linkToRun(envelope.completion, this.#run);
    return envelope;
  }
}
