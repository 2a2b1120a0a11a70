import { setFlagsFromString } from "node:v8";
import { runInNewContext } from "node:vm";
import { HttpResponse } from "msw";
import { describe, expect, it, onTestFinished, vi } from "vitest";
import { CallbackError, reportCallbackCompletion } from "../../src/index.js";
import { deferrable, mockCompletionEndpoint, token } from "../support/completion.js";
import { fakeTime, gate, hurry, stall } from "../support/receiver.js";

const endpoint = mockCompletionEndpoint();
const { completion } = deferrable();
const report = (options, target = completion) => reportCallbackCompletion(target, "succeeded", options);
const accepting = () => vi.fn(async () => new Response());

it.each(["succeeded", "failed"])("posts %s with the token as a bearer", async (status) => {
  await reportCallbackCompletion(completion, status);
  const headers = { authorization: `Bearer ${token}`, "content-type": "application/json" };
  expect(endpoint.reports).toMatchObject([{ headers, body: { status } }]);
});

it.each([404, 408, 409, 429, 500, 503, () => HttpResponse.error()])(
  "tries again after %o",
  async (answer) => {
    fakeTime();
    endpoint.answers.push(answer, answer);
    await hurry(report());
    expect(endpoint.reports).toHaveLength(3);
  },
);

it.each([400, 401, 403, 405, 410, 422])("gives up at once on %i", async (status) => {
  endpoint.answers.push(status);
  await expect(report()).rejects.toMatchObject({
    code: "report_failed",
    message: expect.stringContaining(`${status}`),
  });
  expect(endpoint.reports).toHaveLength(1);
});

it("gives up after six tries", async () => {
  fakeTime();
  endpoint.answers.push(...Array(10).fill(503));
  await expect(hurry(report())).rejects.toBeInstanceOf(CallbackError);
  expect(endpoint.reports).toHaveLength(6);
});

it("spreads its tries over about three seconds, and names the last error", async () => {
  fakeTime();
  const times = [];
  const fetch = async () => {
    times.push(Date.now());
    throw new TypeError("fetch failed", { cause: { code: "ECONNRESET" } });
  };
  await expect(hurry(report({ fetch }))).rejects.toThrow("ECONNRESET");
  expect(times.map((time) => time - times[0])).toEqual([0, 100, 300, 700, 1500, 3100]);
});

it.each([302, 307])("follows no %i", async (status) => {
  endpoint.answers.push(() => HttpResponse.redirect(completion.url, status));
  await expect(report()).rejects.toMatchObject({ code: "report_failed" });
  expect(endpoint.reports).toHaveLength(1);
});

it.each([
  ["with no signal", undefined],
  ["with the caller's signal", new AbortController().signal],
])("times out a try that hangs, %s, though garbage is collected meanwhile", async (_, signal) => {
  // Real timeout signals are held weakly, which is the point here, so they are shortened rather than faked.
  const { timeout } = AbortSignal;
  AbortSignal.timeout = () => timeout.call(AbortSignal, 100);
  onTestFinished(() => void Object.assign(AbortSignal, { timeout }));
  setFlagsFromString("--expose-gc");
  const signals = [];
  const fetch = async (_url, init) => {
    if (signals.push(init.signal) > 1) return new Response();
    setImmediate(runInNewContext("gc"));
    return stall();
  };
  await report({ fetch, signal });
  expect(signals.map(({ aborted }) => aborted)).toEqual([true, false]);
});

describe("the caller's signal", () => {
  it("stops a report before it is sent", async () => {
    const fetch = accepting();
    await expect(report({ fetch, signal: AbortSignal.abort("stop") })).rejects.toMatchObject({
      code: "report_failed",
      cause: "stop",
    });
    expect(fetch).not.toHaveBeenCalled();
  });

  it("stops a report in flight", async () => {
    const { work, started } = gate();
    const controller = new AbortController();
    const reporting = report({ signal: controller.signal, fetch: (_url, init) => work(init) });
    const { signal } = await started;
    controller.abort();
    await expect(reporting).rejects.toMatchObject({ code: "report_failed" });
    expect(signal.aborted).toBe(true);
  });
});

it.each(["http://localhost:1/", "http://127.0.0.1:1/", "http://127.0.0.53:1/", "http://[::1]:1/"])(
  "may go to %s",
  async (url) => {
    const fetch = accepting();
    await report({ fetch }, { ...completion, url });
    expect(fetch.mock.calls[0][0]).toBe(url);
  },
);

it.each([
  { url: "http://greatwait.example/" },
  { url: "http://127.0.0.1.example/" },
  { url: "http://localhost@greatwait.example/" },
  { url: "http://notlocalhost/" },
  { url: "ftp://localhost/" },
  { url: "/relative" },
  { token: "two\r\nlines" },
  { token: undefined },
])("sends nothing for a completion with %o", async (change) => {
  const fetch = accepting();
  await expect(report({ fetch }, { ...completion, ...change })).rejects.toMatchObject({
    code: "invalid_completion",
  });
  expect(fetch).not.toHaveBeenCalled();
});

it("sends nothing for an unknown status", async () => {
  await expect(reportCallbackCompletion(completion, "success")).rejects.toMatchObject({
    code: "invalid_option",
  });
  expect(endpoint.reports).toEqual([]);
});

it.each(["fetch", "onEvent"])("sends nothing if %s is not a function", async (option) => {
  await expect(report({ [option]: {} })).rejects.toMatchObject({ code: "invalid_option" });
  expect(endpoint.reports).toEqual([]);
});
