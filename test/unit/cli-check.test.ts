import { timingSafeEqual } from "node:crypto";
import { describe, expect, it, vi } from "vitest";
import { z } from "zod";
import { permanentFailure } from "../../src/index.js";
import { cli, closedUrl, serve, serveReceiver } from "../support/cli.js";
import { receiverWith } from "../support/flawed-receiver.js";
import { key } from "../support/receiver.js";

async function check(url, ...args) {
  const { exit, json } = await cli(["check", url, "--json", ...args]);
  const failures = json.checks.filter(({ result }) => result === "fail");
  return { exit, checks: json.checks, failures, failed: failures.map(({ name }) => name) };
}

const PASSED = { exit: 0, failed: [] };
const MISSING = ["timestamp", "delivery-id", "occurrence-id", "key-id", "signature"].map(
  (name) => `refuses a missing callback-${name}`,
);

/** Serves a correct receiver, but leaves the 2 MB probe to `listener`. */
function serveOversized(listener) {
  const correct = receiverWith({});
  return serve((request, response) =>
    (Number(request.headers["content-length"]) > 69_632 ? listener : correct)(request, response),
  );
}

describe.concurrent("a correct receiver passes", () => {
  it("ours, with one line a check, and only valid probes run", async () => {
    const { url, handler } = await serveReceiver();
    const { exit, out, err } = await cli(["check", url]);
    expect({ exit, err }).toEqual({ exit: 0, err: [] });
    expect(out.map((line) => line.slice(0, 4))).toEqual([...Array(25).fill("pass"), "All "]);
    const sizes = handler.mock.calls.map(([{ data }]) => Buffer.byteLength(JSON.stringify(data)));
    expect(sizes).toHaveLength(7);
    expect(sizes).toContain(65_536);
  });

  it("one that refuses with other 4xx statuses", async () => {
    expect(await check(await serve(receiverWith({ missingHeader: 403 })))).toMatchObject(PASSED);
  });

  it("one that defers and reports, whose duplicates then meet a finished run", async () => {
    const { url, receive, codes } = await serveReceiver({ handler: ({ defer }) => defer(() => {}) });
    expect(await check(url)).toMatchObject(PASSED);
    await receive.drain();
    expect(codes().slice(0, 3)).toEqual(["deferred", "duplicate_delivery", "duplicate_run"]);
    expect(codes()).not.toContain("report_failed");
  });

  it("one that defers and never reports", async () => {
    const { url } = await serveReceiver({ handler: ({ defer }) => defer() });
    const result = await check(url);
    expect(result).toMatchObject(PASSED);
    expect(result.checks.slice(0, 2).map(({ status }) => status)).toEqual([202, 503]);
  });

  it.each([0, 69_632])("one that answers 413 after %i bytes and resets the connection", async (limit) => {
    const url = await serveOversized((request) => {
      let size = 0;
      request.on("data", (chunk) => {
        size += chunk.length;
        if (size <= limit || request.socket.destroyed) return;
        request.socket.write("HTTP/1.1 413 Too Large\r\ncontent-length: 0\r\n\r\n");
        request.socket.resetAndDestroy();
      });
    });
    expect(await check(url)).toMatchObject(PASSED);
  });

  it("one whose handler needs its own data", async () => {
    const { url } = await serveReceiver({ schema: z.object({ invoice: z.number() }) });
    expect((await check(url)).failed).toEqual(["accepts a plain callback"]);
    expect(await check(url, "--data", '{ "invoice": 7 }')).toMatchObject(PASSED);
  });
});

it.concurrent.each([
  [
    "never compares signatures",
    { matches: () => true },
    ["refuses a bad signature", "refuses a changed body", "refuses a malformed signature"],
  ],
  [
    "compares only as many digits as it got",
    { matches: (given, expected) => expected.startsWith(given) },
    ["refuses a malformed signature"],
  ],
  [
    "compares half of the signature",
    { matches: (a, b) => a.slice(0, 35) === b.slice(0, 35) },
    ["refuses a bad signature"],
  ],
  [
    "throws on a short signature",
    { matches: (a, b) => timingSafeEqual(Buffer.from(a), Buffer.from(b)) },
    ["refuses a malformed signature"],
  ],
  ["trims the body", { signedBytes: (body) => String(body).trim() }, ["accepts odd whitespace"]],
  [
    "re-serializes the body",
    { signedBytes: (body) => JSON.stringify(JSON.parse(body)) },
    ["accepts odd whitespace", "accepts multi-byte text"],
  ],
  ["decodes as Latin-1", { signedBytes: (body) => body.toString("latin1") }, ["accepts multi-byte text"]],
  ["stops at 64 KiB", { maxBytes: 65_536 }, ["accepts 64 KiB of data"]],
  ["has no size limit", { maxBytes: Infinity }, ["refuses a signed 2 MB body"]],
  ["answers 401 past its size limit", { tooLarge: 401 }, ["refuses a signed 2 MB body"]],
  ["ignores the content type", { isJson: () => true }, ["refuses another content type"]],
  ["crashes on a missing header", { missingHeader: 500 }, MISSING],
  ["parses the timestamp leniently", { seconds: Number.parseInt }, ["refuses a malformed timestamp"]],
  ["accepts old timestamps", { isFresh: (age) => age >= -300 }, ["refuses an old timestamp"]],
  ["accepts future timestamps", { isFresh: (age) => age <= 300 }, ["refuses a future timestamp"]],
  ["ignores the key id", { secretFor: () => key.secret }, ["refuses an unknown key id"]],
  ["answers 404 to an unknown key", { unknownKey: 404 }, ["refuses an unknown key id"]],
  ["trusts the occurrence header", { sameOccurrence: () => true }, ["refuses a mismatched occurrence id"]],
  [
    "pins the version",
    { understands: ({ version }) => version === "2026-08-23" },
    ["accepts an unknown version"],
  ],
  [
    "has a strict envelope",
    { understands: (body, known) => Object.keys(body).every((name) => known.includes(name)) },
    ["accepts unknown fields"],
  ],
  ["refuses a replay", { replay: 409 }, ["tolerates a replay"]],
  ["refuses a retry", { retry: 409 }, ["tolerates a retry"]],
  ["refuses a redelivery", { redelivery: 409 }, ["tolerates a redelivery"]],
  ["refuses a late copy", { lateCopy: 410 }, ["tolerates a late copy"]],
])("fails a receiver that %s, for that reason alone", async (_, flaw, failed) => {
  const result = await check(await serve(receiverWith(flaw)));
  expect(result).toMatchObject({ exit: 1, failed });
  for (const failure of result.failures) {
    expect(failure).toMatchObject({ status: expect.any(Number), fix: expect.any(String) });
  }
});

describe("a broken receiver fails", () => {
  const always = (status, headers) => (request, response) =>
    request.resume().on("end", () => response.writeHead(status, headers).end());

  it("one that refuses everything earns no pass", async () => {
    const { exit, out } = await cli(["check", await serve(always(401))]);
    expect(exit).toBe(1);
    expect(out[0]).toMatch(/^FAIL {2}accepts a plain callback: expected 2xx, got 401\. Check /);
    expect(out.slice(1, -1).map((line) => line.slice(0, 4))).toEqual(Array(24).fill("skip"));
  });

  it("one that accepts everything fails every refusal", async () => {
    const { exit, checks, failed } = await check(await serve(always(200)));
    expect(exit).toBe(1);
    expect(failed).toEqual(checks.map(({ name }) => name).filter((name) => name.startsWith("refuses")));
    expect(failed).toHaveLength(15);
  });

  it("one that redirects is not followed", async () => {
    const elsewhere = vi.fn(always(200));
    const { failures } = await check(await serve(always(307, { location: await serve(elsewhere) })));
    expect(failures).toMatchObject([{ status: 307, fix: expect.stringContaining("redirect") }]);
    expect(elsewhere).not.toHaveBeenCalled();
  });

  it("one that drops a large body with no status", async () => {
    const { failures } = await check(await serveOversized((request) => request.socket.destroy()));
    expect(failures).toMatchObject([
      { name: "refuses a signed 2 MB body", status: null, fault: expect.stringContaining("broke off") },
    ]);
  });

  it("one that goes down part-way exits 1, and one that was never up exits 2", async () => {
    const url = await serve(function (_, response) {
      response.end(() => this.close());
    });
    expect((await check(url)).exit).toBe(1);
    expect(await cli(["check", await closedUrl()])).toMatchObject({
      exit: 2,
      out: [],
      err: [expect.stringContaining("ECONNREFUSED")],
    });
  });
});

it("names a permanent failure as the cause, not the key or the clock", async () => {
  const { url } = await serveReceiver({ handler: () => Promise.reject(permanentFailure()) });
  const { failures } = await check(url);
  expect(failures).toMatchObject([{ status: 422, fix: expect.stringContaining("permanentFailure") }]);
});
