// What an answer means, in words.
import type { CallbackResponse } from "../protocol/outcomes.js";
import { type CallbackOutcomeCode, STATUS } from "../support/codes.js";
import { fieldOf } from "../support/values.js";
import { parseJson } from "../testing/sender/verdict.js";

/** This library's codes whose status alone would suggest the wrong cause. */
const MEANINGS = {
  failed_permanently: "The handler threw permanentFailure(). Only a redelivery runs it again.",
  overloaded: "The receiver is at its concurrency limit, and no run ended within maxWaitMs.",
  run_in_doubt: "This strict run was handed off, and its result is unknown. Call settleCallbackRun().",
} satisfies Partial<Record<CallbackOutcomeCode, string>>;

/** Whether a status is a 3xx. */
export const isRedirect = (status: number): boolean => status >= 300 && status < 400;

/** The meaning of an answer that has one of those codes, with its own status. */
export function explainCode({ status, body }: CallbackResponse): string | undefined {
  const given = fieldOf(parseJson(body), "code");
  const codes = Object.keys(MEANINGS) as (keyof typeof MEANINGS)[];
  const code = codes.find((known) => known === given && STATUS[known] === status);
  return code && MEANINGS[code];
}
