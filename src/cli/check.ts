import { MAX_BODY_BYTES } from "../protocol/body.js";
import type { CallbackResponse } from "../protocol/outcomes.js";
import { checkOption } from "../support/options.js";
import { createClock } from "../testing/sender/clock.js";
import { openCompletion } from "../testing/sender/completion-endpoint.js";
import { randomId } from "../testing/sender/sign.js";
import { verdictOn } from "../testing/sender/verdict.js";
import type { Context, Result } from "./command.js";
import { checkReached, type Exchange, exchange, exchangeLarge, signWithData } from "./exchange.js";
import { explainCode, isRedirect } from "./explain.js";
import { createProbes, type Probe } from "./probes.js";

/** One line of the result. */
interface Check {
  name: string;
  result: "pass" | "fail" | "skip";
  expected: string;
  status: number | null;
  /** Why there was no answer. */
  fault?: string;
  fix?: string;
}

const DEADLINE_MS = 60_000;
const REPORT_WAIT_MS = 1000;

/** What to do about a wrong answer. The probe's own advice misleads if the answer names another cause. */
function fixFor(answer: CallbackResponse, probe: Probe): string {
  if (isRedirect(answer.status)) return "No redirect is followed. Use the final URL.";
  return (probe.expect.allows(200) && explainCode(answer)) || probe.fix;
}

function judge(probe: Probe, { answer, fault }: Exchange): Check {
  const { name, expect, fix } = probe;
  const failed = {
    name,
    result: "fail",
    expected: expect.text,
    status: answer?.status ?? null,
    fix,
  } as const;
  if (!answer) return { ...failed, fault: `${fault}` };
  const { status } = answer;
  if (expect.allows(status)) return { name, result: "pass", expected: expect.text, status };
  return { ...failed, fix: fixFor(answer, probe) };
}

function describe({ name, result, expected, status, fault, fix }: Check): string {
  if (result === "skip") return `skip  ${name}`;
  if (result === "pass") return `pass  ${name} (${status})`;
  return `FAIL  ${name}: expected ${expected}, got ${status ?? `no answer (${fault})`}. ${fix}`;
}

/** Sends every probe, one at a time, and judges each by its status. */
export async function check({ endpoint, key, data, say }: Context): Promise<Result> {
  checkOption(data.startsWith("{"), "For check, --data", "a JSON object");
  const clock = createClock();
  let reportsCome = true;

  async function sendProbe({ make }: Probe): Promise<Exchange> {
    const completion = await openCompletion(endpoint, clock, DEADLINE_MS);
    const defaults = { key, occurrenceId: randomId("occ"), completion: completion.target };
    const signed = await make((change) =>
      signWithData({ ...defaults, ...change?.fields }, change?.data ?? data, change?.edit),
    );
    const send = signed.rawBody.length > MAX_BODY_BYTES ? exchangeLarge : exchange;
    const result = await send(endpoint, signed);
    // Lets quick deferred work end, so that a duplicate meets a finished run. Slow work is waited for only once.
    if (reportsCome && completion.reachable && verdictOn(result.answer) === "await_report") {
      reportsCome = Boolean(await completion.report(REPORT_WAIT_MS));
    }
    return result;
  }

  const checks: Check[] = [];
  for (const probe of createProbes(data)) {
    let line: Check = { name: probe.name, result: "skip", expected: probe.expect.text, status: null };
    if (checks[0]?.result !== "fail") {
      const result = await sendProbe(probe);
      // Only at first does "unreachable" suggest a wrong URL. Later it means a crash, which fails the check.
      if (!checks.length) checkReached(result, endpoint);
      line = judge(probe, result);
    }
    checks.push(line);
    say(describe(line));
  }

  const failed = checks.filter(({ result }) => result === "fail").length;
  let message = failed
    ? `${failed} of ${checks.length} checks failed.`
    : `All ${checks.length} checks passed.`;
  if (checks[0]?.result === "fail")
    message = "A plain callback failed, so the other checks would prove nothing.";
  return { ok: !failed, message, checks };
}
