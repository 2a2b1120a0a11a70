import type { CallbackCompletion } from "../claims/completion.js";
import type { Pending } from "../claims/held-claims.js";
import type { RunClaim } from "../claims/stores.js";
import type { CallbackEnvelope, CallbackTrigger } from "../protocol/envelope.js";
import type { Verified } from "../receiver/verifier.js";

/** What a handler gets. Logging or serializing it shows no token. */
export interface CallbackDelivery<Data = unknown> {
  readonly occurrenceId: string;
  readonly deliveryId: string;
  /** An unknown or missing kind is given as automatic. */
  readonly trigger: CallbackTrigger;
  readonly attempt: number;
  /** The user's own JSON: the output of `schema`, if there is one. */
  readonly data: Data;
  /** The same for every try of one run. Pass it to services that take such a key. */
  readonly idempotencyKey: string;
  /** Aborts at `maxRunMs` or when the lease is lost. Once it is taken, a return after the abort is a failure. */
  readonly signal: AbortSignal;
  /** The whole signed body, parsed. It holds the completion token. */
  readonly envelope: CallbackEnvelope;
  /** The signed bytes. They hold the completion token. */
  readonly rawBody: Uint8Array;
  /** For `reportCallbackCompletion`; `undefined` if Greatwait sent no usable one. It holds the token. */
  readonly completion: CallbackCompletion | undefined;
  /**
   * Answers 202 and finishes later. With `work`, the receiver runs it after the handler, then reports.
   * Without, the work goes elsewhere and must end in `reportCallbackCompletion`.
   */
  readonly defer: (work?: () => unknown) => void;
}

/** What a delivery can ask of its run. */
export interface Run {
  claim: RunClaim;
  signal(): AbortSignal;
  completion(): CallbackCompletion | undefined;
  defer(work?: () => unknown): void;
  /** Settles the claims for a report that the user sends. The run then never contradicts that report. */
  settle(succeeded: boolean): Pending;
}

/** Links a delivery or a live completion to its run. Registered, so that ESM and CommonJS copies agree. */
export const RUN = Symbol.for("greatwait.run");

/** The run behind a delivery or its live completion. Copies have none. */
export const runOf = (value: unknown): Run | undefined => Object(value)[RUN];

/** Whatever holds the token is a getter on the prototype, which loggers and JSON pass over. */
export class Delivery implements CallbackDelivery {
  readonly occurrenceId: string;
  readonly deliveryId: string;
  readonly trigger: CallbackTrigger;
  readonly attempt: number;
  readonly data: unknown;
  readonly idempotencyKey: string;
  readonly defer: Run["defer"];
  readonly #run: Run;
  readonly #verified: Verified;

  constructor(run: Run, verified: Verified, data: unknown) {
    const [, envelope, deliveryId] = verified;
    const { id, redeliveryAttempt, strictOnceOnly } = run.claim;
    this.occurrenceId = envelope.occurrenceId;
    this.deliveryId = deliveryId;
    this.trigger = redeliveryAttempt ? envelope.trigger : { kind: "automatic" };
    this.attempt = envelope.attempt ?? 1;
    this.data = data;
    this.idempotencyKey = redeliveryAttempt && !strictOnceOnly ? `${id}:r${redeliveryAttempt}` : id;
    this.defer = run.defer;
    this.#run = run;
    this.#verified = verified;
  }

  get [RUN](): Run {
    return this.#run;
  }

  get signal(): AbortSignal {
    return this.#run.signal();
  }

  get completion(): CallbackCompletion | undefined {
    return this.#run.completion();
  }

  get rawBody(): Uint8Array {
    return this.#verified[0];
  }

  get envelope(): CallbackEnvelope {
    return this.#verified[1];
  }
}
