import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { afterAll, describe, expect, it, onTestFinished, vi } from "vitest";
import manifest from "../../package.json";
import { cli, closedUrl, keyEnv, serve, serveReceiver } from "../support/cli.js";
import { crash, key } from "../support/receiver.js";

const folder = mkdtempSync(join(tmpdir(), "greatwait-data-"));
afterAll(() => rmSync(folder, { recursive: true }));

function file(content) {
  writeFileSync(join(folder, "data.json"), content);
  return `@${join(folder, "data.json")}`;
}

const PENDING = '{"greatwait": {"status": "pending"}}';
const answering = (status, body = "", type = "application/json") =>
  serve((_, response) => response.writeHead(status, { "content-type": type }).end(body));

describe("what Greatwait would do", () => {
  it("prints the status and the next step", async () => {
    const { url } = await serveReceiver();
    expect(await cli(["send", url, "--occurrence-id", "occ_example01"])).toMatchObject({
      exit: 0,
      out: [
        "Sent occ_example01, attempt 1 (automatic).",
        '200 {"code":"handled"}',
        "Greatwait would record a success.",
      ],
      err: [],
    });
  });

  it.each([
    [204, 0, "succeed", /record a success\.$/],
    [202, 0, "succeed", /not the pending answer/],
    [401, 1, "retry", /retry\.$/],
    [500, 1, "retry", /retry\.$/],
    [503, 1, "retry", /retry\.$/],
    [413, 1, "give_up", /give up\.$/],
    [404, 1, "give_up", /we assume/],
    [502, 1, "retry", /we assume/],
    [308, 1, "give_up", /not followed/],
  ])("on %i it exits %i and says %s", async (status, exit, next, message) => {
    const result = await cli(["send", await answering(status), "--json"]);
    expect(result).toMatchObject({ exit, json: { status, next, message: expect.stringMatching(message) } });
    expect(result.out).toHaveLength(1);
  });

  it.each([
    [422, "failed_permanently", /^The handler threw permanentFailure.* would give up/],
    [503, "overloaded", /^The receiver is at its concurrency limit.* would retry/],
    [500, "run_in_doubt", /settleCallbackRun.* would retry/],
    [500, "overloaded", /^Greatwait would retry/],
    [500, "constructor", /^Greatwait would retry/],
  ])("explains %i with the code %s", async (status, code, message) => {
    const { exit, json } = await cli(["send", await answering(status, JSON.stringify({ code })), "--json"]);
    expect(exit).toBe(1);
    expect(json.message).toMatch(message);
  });

  it("sends retries, redeliveries and late copies", async () => {
    const { url, codes } = await serveReceiver();
    for (const args of [[], [], ["--redelivery"], ["--redelivery"], ["--redelivery", "--attempt", "3"]]) {
      await cli(["send", url, "--occurrence-id", "occ_example01", ...args]);
    }
    expect(codes()).toEqual(["handled", "duplicate_run", "handled", "duplicate_run", "handled"]);
  });

  it.each([
    ["succeeded", () => {}, "60", 0],
    ["failed", crash, "60", 1],
    [null, undefined, "0.02", 1],
  ])("waits for a report: %s", async (report, work, deadline, exit) => {
    const { url, receive } = await serveReceiver({ handler: ({ defer }) => defer(work) });
    const result = await cli(["send", url, "--json", "--deadline", deadline]);
    expect(result).toMatchObject({ exit, json: { status: 202, report, next: exit ? "retry" : "succeed" } });
    await receive.drain();
  });

  it("gives a remote receiver no loopback URL, and does not wait for it", async () => {
    const answer = new Response(PENDING, { status: 202, headers: { "content-type": "application/json" } });
    const remote = vi.spyOn(globalThis, "fetch").mockResolvedValue(answer);
    onTestFinished(() => remote.mockRestore());
    const result = await cli(["send", "https://receiver.example/", "--json"]);
    expect(result).toMatchObject({ exit: 0, json: { next: "await_report" } });
    const { completion } = JSON.parse(Buffer.from(remote.mock.calls[0][1].body));
    expect(new URL(completion.url).hostname).toBe("greatwait.invalid");
  });

  it("does not take the pending body under another content type for the pending answer", async () => {
    const { json } = await cli(["send", await answering(202, PENDING, "text/plain"), "--json"]);
    expect(json).toMatchObject({ next: "succeed", report: null });
  });
});

describe("--data", () => {
  const exact = '{"id": 12345678901234567890,\r\n "price": 1.10, "note": "$& é"}';
  const largest = `"${"é".repeat(32_767)}"`;

  it.each([
    ["an argument", () => [exact], exact],
    ["a file with a byte-order mark and CRLF", () => [file(`\ufeff${exact}\r\n`)], exact],
    ["standard input", () => ["-", [Buffer.from(`${exact}\n`)]], exact],
    ["a file of 65,536 bytes and a newline", () => [file(`${largest}\n`)], largest],
  ])("from %s arrives as written", async (_, given, expected) => {
    const { url, handler } = await serveReceiver();
    const [data, stdin] = given();
    expect((await cli(["send", url, "--data", data], { stdin })).exit).toBe(0);
    expect(Buffer.from(handler.mock.calls[0][0].rawBody).toString()).toContain(`"data":${expected}`);
  });

  function* endless() {
    for (;;) yield Buffer.alloc(4096, "1");
  }

  it.each([
    ["65,537 bytes", () => [file(`"x${largest.slice(1)}`)], /at most 65,536 bytes/],
    ["input that never ends", () => ["-", endless()], /at most 65,536 bytes/],
    ["a missing file", () => [`@${join(folder, "none")}`], /cannot be read from ".*none": ENOENT/],
    ["a folder", () => [`@${folder}`], /EISDIR/],
    ["UTF-16", () => [file(Buffer.from("\ufeff{}", "utf16le"))], /not UTF-8/],
    ["an empty file", () => [file("\n")], /is empty/],
    ["a trailing comma", () => [file('\n{\n"a": 1,\n}')], /not valid JSON at line 4/],
    ["what a shell left of JSON", () => ["{a:1}"], /quoting/],
  ])("refuses %s, and sends nothing", async (_, given, message) => {
    const { url, events } = await serveReceiver();
    const [data, stdin] = given();
    const result = await cli(["send", url, "--data", data], { stdin });
    expect(result).toMatchObject({ exit: 2, out: [], err: [expect.stringMatching(message)] });
    expect(events).toEqual([]);
  });
});

describe("a receiver's answer", () => {
  it.each([[[]], [["--json"]]])("shows no secret, token or control character with %j", async (args) => {
    const url = await serve(async (request, response) => {
      const { token } = JSON.parse(await text(request)).completion;
      response.end(`\x1b[2J\x9b\u202e\r\n${token} ${key.secret}`);
    });
    const printed = (await cli(["send", url, ...args])).out.join(" ");
    expect(printed).toContain("[hidden] [hidden]");
    expect(printed).toMatch(/^[ -~]+$/);
  });

  it("is read only in part if it never ends", async () => {
    const url = await serve((_, response) => response.write("x".repeat(100_000)));
    const { json } = await cli(["send", url, "--json", "--timeout", "300"]);
    expect(json).toMatchObject({ status: 200, body: `${"x".repeat(300)}…` });
  });

  it("is waited for only until --timeout", async () => {
    expect(await cli(["send", await serve(() => {}), "--timeout", "0.02"])).toMatchObject({
      exit: 1,
      out: [expect.any(String), "No answer (timed out after 0.02 s). Greatwait would retry."],
    });
  });
});

describe("usage", () => {
  it("prints help and the version with no key", async () => {
    const help = await cli(["check", "--help"], { env: {} });
    expect(help.exit).toBe(0);
    expect(help.out.join(" ")).toMatch(/really run the handler.*can't show how often/);
    expect(await cli(["--version"], { env: {} })).toMatchObject({ exit: 0, out: [manifest.version] });
  });

  it("takes other letter cases and trailing newlines", async () => {
    const { url } = await serveReceiver();
    const env = { GREATWAIT_ENDPOINT_KEY_ID: `${key.id}\r\n`, GREATWAIT_ENDPOINT_SECRET: `${key.secret}\n` };
    expect((await cli(["Send", `${url.toUpperCase()}\n`, "--method", "put"], { env })).exit).toBe(0);
  });

  it.each([
    ["", /send or check/],
    ["sned URL", /send or check/],
    ["send", /http:\/\/ or https:\/\//],
    ["send localhost:3000", /http:\/\/ or https:\/\//],
    ["send URL extra", /one URL/],
    ["send URL --secret x", /Unknown option '--secret'/],
    [`send URL --${key.secret}\x1b`, /'--\[hidden\]\\u001b'/],
    ["send URL --data", /--data.*missing/],
    ["send URL --method GET", /--method must be POST or PUT/],
    ["send URL --timeout 5s", /--timeout must be a number of seconds/],
    ["send URL --attempt 1.5", /--attempt must be/],
    ["send URL --occurrence-id a.b", /--occurrence-id must be/],
    ["check URL --redelivery", /option of send/],
    ["check URL --data [1]", /a JSON object/],
    ["send URL", /Cannot reach http:\/\/127.0.0.1:\d+ \(ECONNREFUSED\)/],
  ])("exits 2 with one line for %j", async (line, message) => {
    const args = line.replace("URL", await closedUrl()).split(" ");
    expect(await cli(args.filter(Boolean))).toMatchObject({
      exit: 2,
      out: [],
      err: [expect.stringMatching(message)],
    });
  });

  it("refuses a password in the URL without printing it", async () => {
    const { err } = await cli(["send", (await closedUrl()).replace("//", "//me:hunter2@")]);
    expect(err).toEqual([
      "greatwait-receiver: The argument of send must be a URL without a user name or password.",
    ]);
  });

  it.each(Object.keys(keyEnv))("names %s if it is empty, as JSON too", async (name) => {
    const result = await cli(["send", await closedUrl(), "--json"], { env: { ...keyEnv, [name]: " " } });
    expect(result).toMatchObject({
      exit: 2,
      err: [],
      json: { ok: false, message: expect.stringContaining(name) },
    });
  });
});
