import type { CallbackEnvelope, CallbackTrigger } from "../../protocol/envelope.js";
import type { CallbackResponse } from "../../protocol/outcomes.js";
import { CallbackError } from "../../support/errors.js";
import { checkOption } from "../../support/options.js";
import type { Completion } from "./completion-endpoint.js";
import { randomId, type SignedCallback } from "./sign.js";
import { verdictOn } from "./verdict.js";

/** One delivery that the sender made, and what came of it. */
export interface TestAttempt {
  /** What a redelivery names as its `sourceAttemptId`. */
  id: string;
  deliveryId: string;
  /** The envelope's `attempt`. Automatic retries raise it; the retries of a redelivery share it. */
  attempt: number;
  trigger: CallbackTrigger;
  /** The receiver's answer, even if it was then lost. Unset if there was none. */
  status?: number;
  body?: string;
  /** Why there was no answer. */
  error?: unknown;
  /**
   * `failed`: a status that is retried, or a report of `failed`. `refused`: a status that is not retried,
   * such as the 422 of `permanentFailure`. `ambiguous`: no answer, a lost one, or no report by the deadline.
   */
  outcome: "pending" | "succeeded" | "failed" | "refused" | "ambiguous";
}

/** Faults to inject into a delivery or a redelivery. */
export interface TestFaults {
  /** How many answers, from the first, never reach Greatwait. Default 0. */
  loseAnswers?: number | undefined;
}

/** An occurrence as Greatwait sees it. */
export interface TestOccurrence {
  readonly id: string;
  /** `pending` after a 202, until `settled()` has taken the report. `failed` once Greatwait has given up. */
  readonly state: "pending" | "succeeded" | "failed";
  /** Every attempt so far, redeliveries included. Replays and copies are not attempts. */
  readonly attempts: readonly TestAttempt[];
  /** Waits for a pending attempt's report or deadline, and goes on retrying until the state is final. */
  settled(): Promise<TestOccurrence>;
  /** Asks for another run, as a person would. Resolves as `deliver` does. */
  redeliver(faults?: TestFaults): Promise<TestOccurrence>;
  /** Sends an attempt (by default the last) again, byte for byte, and gives the answer. */
  replay(attempt?: TestAttempt): Promise<CallbackResponse>;
  /** Sends a late copy of an attempt (by default the last): its envelope, under a new delivery id. */
  copy(attempt?: TestAttempt): Promise<CallbackResponse>;
}

type Fields = Partial<CallbackEnvelope>;

/** What an occurrence needs from its sender. */
export interface Courier {
  maxAttempts: number;
  openCompletion(): Promise<Completion>;
  sign(fields: Fields, deliveryId?: string): Promise<SignedCallback>;
  transmit(signed: SignedCallback): Promise<CallbackResponse>;
}

const OUTCOMES = {
  succeed: "succeeded",
  await_report: "pending",
  retry: "failed",
  give_up: "refused",
} as const;

/** Delivers an occurrence until its state is final or an attempt is pending. */
export function startOccurrence(
  courier: Courier,
  shared: Fields & { occurrenceId: string },
  faults: TestFaults,
): Promise<TestOccurrence> {
  const attempts: TestAttempt[] = [];
  const sent = new Map<TestAttempt | undefined, { fields: Fields; signed: SignedCallback }>();
  let series: AsyncGenerator<void, void>;

  /** Makes one attempt. After a 202 it pauses until the test calls `settled()`. */
  async function* tryOnce(attempt: number, trigger: CallbackTrigger, lost: boolean) {
    const completion = await courier.openCompletion();
    const fields = { ...shared, attempt, trigger, completion: completion.target };
    const deliveryId = randomId("dlv");
    const signed = await courier.sign(fields, deliveryId);
    const record: TestAttempt = { id: randomId("att"), deliveryId, attempt, trigger, outcome: "pending" };
    attempts.push(record);
    sent.set(record, { fields, signed });

    const answer = await courier.transmit(signed).catch((error) => {
      record.error = error;
      return undefined;
    });
    if (answer) Object.assign(record, { status: answer.status, body: answer.body });
    let outcome: TestAttempt["outcome"] = answer ? OUTCOMES[verdictOn(answer)] : "ambiguous";
    // A lost 202 waits too. The sender has no back-off, so a retry sent at once would find the run busy.
    if (outcome === "pending") {
      yield;
      outcome = (await completion.report()) ?? "ambiguous";
    }
    record.outcome = lost ? "ambiguous" : outcome;
    return record.outcome;
  }

  async function* tryUntilFinal(trigger: CallbackTrigger, loseAnswers: number) {
    const first = (attempts.at(-1)?.attempt ?? 0) + 1;
    let outcome: TestAttempt["outcome"] | undefined;
    for (let tries = 0; tries < courier.maxAttempts; tries++) {
      const attempt = trigger.kind === "automatic" ? first + tries : first;
      outcome = yield* tryOnce(attempt, trigger, tries < loseAnswers);
      if (outcome === "succeeded" || outcome === "refused") break;
    }
    occurrence.state = outcome === "succeeded" ? "succeeded" : "failed";
  }

  async function start(trigger: CallbackTrigger, { loseAnswers = 0 }: TestFaults = {}) {
    checkOption(Number.isInteger(loseAnswers) && loseAnswers >= 0, "loseAnswers", "an integer from 0");
    occurrence.state = "pending";
    series = tryUntilFinal(trigger, loseAnswers);
    await series.next();
    return occurrence;
  }

  function find(attempt = attempts.at(-1)) {
    const found = sent.get(attempt);
    checkOption(found, "attempt", "one of this occurrence's attempts");
    return found;
  }

  const occurrence: TestOccurrence & { state: TestOccurrence["state"] } = {
    id: shared.occurrenceId,
    state: "pending",
    attempts,
    async settled() {
      let step = await series.next();
      while (!step.done) step = await series.next();
      return occurrence;
    },
    async redeliver(faults) {
      const source = attempts.at(-1);
      if (!source || occurrence.state === "pending") {
        throw new CallbackError(
          "invalid_option",
          "The occurrence is pending. Await settled() before redeliver().",
        );
      }
      return start({ kind: "redelivery", sourceAttemptId: source.id }, faults);
    },
    replay: async (attempt) => courier.transmit(find(attempt).signed),
    copy: async (attempt) => courier.transmit(await courier.sign(find(attempt).fields)),
  };
  return start({ kind: "automatic" }, faults);
}
