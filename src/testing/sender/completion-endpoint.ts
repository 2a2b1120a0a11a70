import type { AddressInfo } from "node:net";
import { type CallbackBodySource, readExactCallbackBody } from "../../adapters/read-body.js";
import type { CallbackCompletionTarget } from "../../protocol/envelope.js";
import { type CallbackCompletionStatus, isLoopback } from "../../protocol/report.js";
import { builtinModule } from "../../support/runtime.js";
import { ignore } from "../../support/time.js";
import { fieldOf } from "../../support/values.js";
import type { Clock } from "./clock.js";
import { randomId } from "./sign.js";
import type { Endpoint } from "./transport.js";
import { parseJson } from "./verdict.js";

/** Greatwait's end of one attempt's `completion`. */
export interface Completion {
  /** What goes in the envelope. */
  target: CallbackCompletionTarget;
  /** Whether the receiver can reach `target.url`. */
  reachable: boolean;
  /** Waits for the report until the deadline, or for `atMostMs`. Gives `undefined` for silence. */
  report(atMostMs?: number): Promise<CallbackCompletionStatus | undefined>;
}

// A reserved name that never resolves. A loopback URL would aim a remote receiver at one of its own ports.
const NOWHERE = "https://greatwait.invalid";

/** By the path of its URL, each completion's token and the function that takes its report. */
const completions = new Map<string, { token: string; take(status: CallbackCompletionStatus): number }>();

async function answerReport(
  path: string | undefined,
  authorization: string | null | undefined,
  request: CallbackBodySource & { method?: string | undefined },
): Promise<number> {
  const completion = completions.get(path ?? "");
  if (!completion) return 404;
  if (request.method !== "POST") return 405;
  if (authorization?.match(/^bearer +(.+)$/i)?.[1] !== completion.token) return 401;
  const body = await readExactCallbackBody(request).catch(ignore);
  const status = body && fieldOf(parseJson(new TextDecoder().decode(body)), "status");
  return status === "succeeded" || status === "failed" ? completion.take(status) : 400;
}

/** The completion endpoint as a `fetch` that needs no network. */
export async function completionFetch(url: string | URL, init?: RequestInit): Promise<Response> {
  const request = new Request(url, init);
  const status = await answerReport(new URL(url).pathname, request.headers.get("authorization"), request);
  return new Response(null, { status });
}

/** Opens a loopback port for reports, since `defer(work)` sends them with the global `fetch`. Gives its origin. */
async function listen(): Promise<string> {
  const http = builtinModule("node:http");
  if (!http) return NOWHERE;
  const server = http.createServer(async (request, response) => {
    const status = await answerReport(request.url, request.headers.authorization, request);
    response.writeHead(status, { connection: "close" }).end();
  });
  server.on("connection", (socket) => socket.unref());
  await new Promise<void>((listening, failed) =>
    server.on("error", failed).listen(0, "127.0.0.1", listening),
  );
  server.unref();
  return `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
}

// One port for all senders, which never keeps the process alive, so that there is nothing to close.
let origin: Promise<string> | undefined;

function originFor({ url, handler }: Endpoint): Promise<string> | string {
  if (!handler && !isLoopback(url)) return NOWHERE;
  // Where listening is forbidden, everything but a report over the network still works.
  origin ??= listen().catch(() => NOWHERE);
  return origin;
}

/** Opens a completion for one attempt. It takes one report, with the right token, before the deadline. */
export async function openCompletion(
  endpoint: Endpoint,
  clock: Clock,
  deadlineMs: number,
): Promise<Completion> {
  const base = await originFor(endpoint);
  const path = `/completions/${randomId("cmp")}`;
  const token = randomId("tok");
  const deadline = clock.now() + deadlineMs;
  let reported: CallbackCompletionStatus | undefined;
  let wake = ignore;
  const arrival = new Promise<void>((resolve) => (wake = resolve));

  completions.set(path, {
    token,
    take(status) {
      if (clock.now() < deadline) reported ??= status;
      wake();
      return reported === status ? 200 : 410;
    },
  });
  return {
    target: { token, url: base + path, deadline: new Date(deadline).toISOString() },
    reachable: base !== NOWHERE,
    async report(atMostMs = Infinity) {
      await clock.waitUntil(Math.min(deadline, clock.now() + atMostMs), arrival);
      return reported;
    },
  };
}
