import type { CallbackTrigger } from "../protocol/envelope.js";
import type { CallbackResponse } from "../protocol/outcomes.js";
import { createClock } from "../testing/sender/clock.js";
import { openCompletion } from "../testing/sender/completion-endpoint.js";
import { randomId } from "../testing/sender/sign.js";
import { isDocumented, type Verdict, verdictOn } from "../testing/sender/verdict.js";
import type { Context, Result } from "./command.js";
import { checkReached, exchange, signWithData } from "./exchange.js";
import { explainCode, isRedirect } from "./explain.js";
import { quotable } from "./output.js";

/** The options that only `send` has. */
export interface SendOptions {
  occurrenceId: string;
  attempt: number;
  redelivery: boolean;
  deadlineMs: number;
}

const NEXT: Record<Verdict, string> = {
  succeed: "record a success",
  await_report: "wait for a completion report",
  retry: "retry",
  give_up: "give up",
};

function explainStatus(verdict: Verdict, status: number): string {
  const next = `Greatwait would ${NEXT[verdict]}`;
  if (status === 202 && verdict === "succeed") return `${next}: this 202 is not the pending answer.`;
  if (isRedirect(status)) return "The redirect was not followed. Use the final URL.";
  return isDocumented(status) ? `${next}.` : `${next}, we assume: it does not document this status.`;
}

function explain(verdict: Verdict, answer: CallbackResponse): string {
  const next = explainStatus(verdict, answer.status);
  const cause = explainCode(answer);
  return cause ? `${cause} ${next}` : next;
}

/** Sends one callback and, if the receiver defers and can reach us, waits for its report. */
export async function send({ endpoint, key, data, say }: Context, options: SendOptions): Promise<Result> {
  const { occurrenceId, attempt, redelivery, deadlineMs } = options;
  const deliveryId = randomId("dlv");
  const trigger: CallbackTrigger = redelivery
    ? { kind: "redelivery", sourceAttemptId: randomId("att") }
    : { kind: "automatic" };
  const completion = await openCompletion(endpoint, createClock(), deadlineMs);
  const fields = { key, deliveryId, occurrenceId, attempt, trigger, completion: completion.target };
  const result = await exchange(endpoint, await signWithData(fields, data));
  checkReached(result, endpoint);

  const { answer, fault } = result;
  // A receiver may echo the request, or its own configuration.
  const body = answer ? quotable(answer.body, key.secret, completion.target.token) : null;
  say(`Sent ${occurrenceId}, attempt ${attempt} (${trigger.kind}).`);
  if (answer) say(`${answer.status} ${body}`.trim());

  let next = verdictOn(answer);
  let message = answer ? explain(next, answer) : `No answer (${fault}). Greatwait would ${NEXT[next]}.`;
  let report: string | null = null;
  if (next === "await_report" && completion.reachable) {
    say(`Waiting up to ${deadlineMs / 1000} s for the completion report.`);
    report = (await completion.report()) ?? null;
    next = report === "succeeded" ? "succeed" : "retry";
    const heard = report ? `The report says ${report}` : "No report came by the deadline, which is ambiguous";
    message = `${heard}. Greatwait would ${NEXT[next]}.`;
  } else if (next === "await_report") {
    message += " This command cannot take one from that receiver.";
  }
  const ok = next === "succeed" || next === "await_report";
  return {
    ok,
    message,
    occurrenceId,
    deliveryId,
    attempt,
    status: answer?.status ?? null,
    body,
    report,
    next,
  };
}
