import { createServer } from "node:http";
import { buffer } from "node:stream/consumers";
import { describe, expect, it } from "vitest";
import { createNodeCallbackMiddleware } from "../../src/index.js";
import { chunk, listen, openRequest, post } from "../support/loopback.js";
import { crash, eventually, fakeTime, gate, setUp, sign, signSized } from "../support/receiver.js";

/** Serves a receiver. `before` stands for the middleware that is mounted ahead of it. */
async function serve({ before, ...options } = {}) {
  const receiver = setUp(options);
  const middleware = createNodeCallbackMiddleware(receiver.receive);
  const calls = [];
  const server = createServer(async (request, response) => {
    if (before) await before(request, response);
    calls.push({ socket: request.socket, ended: middleware(request, response) });
  });
  return { ...receiver, calls, port: await listen(server) };
}

describe("a delivery", () => {
  it.each(["POST", "PUT"])("is handled when sent by %s", async (method) => {
    const { port, handler } = await serve();
    const { rawBody: body, headers } = await sign({ data: { invoice: 7 } });
    const response = await fetch(`http://127.0.0.1:${port}`, { method, headers, body });
    expect(response.status).toBe(200);
    expect(response.headers.get("content-type")).toBe("application/json");
    expect(await response.text()).toBe('{"code":"handled"}');
    expect(handler.mock.calls[0][0].data).toEqual({ invoice: 7 });
  });

  it.each(["GET", "HEAD", "DELETE"])("is refused when sent by %s", async (method) => {
    const { port } = await serve();
    const response = await fetch(`http://127.0.0.1:${port}`, { method });
    expect([response.status, response.headers.get("allow")]).toEqual([405, "POST, PUT"]);
  });

  it.each([1, 2, 3])("survives a cut %i bytes into a four-byte character", async (offset) => {
    const { port, handler } = await serve();
    const signed = await sign({ data: "🕰" });
    const cut = signed.rawBody.indexOf(0xf0) + offset;
    const chunks = [signed.rawBody.subarray(0, cut), signed.rawBody.subarray(cut)];
    expect(await post(port, signed, chunks).answer).toBe("200 handled");
    expect(handler.mock.calls[0][0].data).toBe("🕰");
  });

  it.each([
    ["dlv_other", "400 malformed_header"],
    ["dlv_same", "200 handled"],
  ])("with a second delivery id header %s gets %s", async (second, answer) => {
    const { port } = await serve();
    const signed = await sign({ deliveryId: "dlv_same" });
    signed.headers["Callback-Delivery-ID"] = second;
    expect(await post(port, signed).answer).toBe(answer);
  });

  it("is read although earlier middleware paused the request", async () => {
    const { port } = await serve({ before: (request) => request.pause() });
    expect(await post(port, await sign()).answer).toBe("200 handled");
  });
});

describe("the size limit", () => {
  describe.each(["Content-Length", "chunked"])("with %s", (framing) => {
    const send = (port, signed) => post(port, signed, framing === "chunked" && [signed.rawBody]);

    it("admits 69,632 bytes", async () => {
      const { port } = await serve();
      expect(await send(port, await signSized(69_632)).answer).toBe("200 handled");
    });

    it.each([69_633, 2_000_000])("answers %i bytes with a 413 that the client can read", async (size) => {
      const { port, storeCalls } = await serve();
      const request = send(port, await signSized(size));
      expect(await request.answer).toBe("413 body_too_large");
      await new Promise((sent) => request.socket.end(sent));
      await request.closed;
      expect(request.errors).toEqual([]);
      expect(storeCalls()).toBe(0);
    });
  });

  it("discards only so much of a body that never ends, then closes", async () => {
    const advance = fakeTime();
    const { port, calls } = await serve();
    const request = openRequest(port, { ...(await sign()).headers, "transfer-encoding": "chunked" });
    const piece = chunk(new Uint8Array(65_536));
    const pump = (error) => error || request.socket.write(piece, pump);
    pump();

    expect(await request.answer).toBe("413 body_too_large");
    while (!calls[0].socket.isPaused()) await new Promise(setImmediate);
    await advance(2000);
    await request.closed;
    expect(calls[0].socket.bytesRead).toBeLessThan(10 * 1024 * 1024);
  });

  it("refuses a declared length before any of the body arrives", async () => {
    const { port } = await serve();
    const request = openRequest(port, { ...(await sign()).headers, "content-length": 69_633 });
    expect(await request.answer).toBe("413 body_too_large");
  });
});

describe("after a body parser", () => {
  it.each([
    ["parsed the body", async (request) => (request.body = JSON.parse(await buffer(request)))],
    ["kept only text", async (request) => (request.rawBody = String(await buffer(request)))],
    ["set a text encoding", (request) => request.setEncoding("utf8")],
  ])("that %s, the answer is 500 and the event has the cure", async (_, before) => {
    const { port, events } = await serve({ before });
    expect(await post(port, await sign()).answer).toBe("500 body_already_read");
    expect(events[0].message).toContain("before express.json()");
  });

  describe.each(["rawBody", "body"])("that kept the bytes in request.%s", (field) => {
    it.each([
      [69_632, "200 handled"],
      [69_633, "413 body_too_large"],
    ])("%i bytes get %s", async (size, answer) => {
      const before = async (request) => Object.assign(request, { body: {}, [field]: await buffer(request) });
      const { port } = await serve({ before });
      expect(await post(port, await signSized(size)).answer).toBe(answer);
    });
  });
});

describe("a client that hangs up", () => {
  it("mid-body has nothing claimed", async () => {
    const { port, calls, codes, storeCalls } = await serve();
    const { rawBody, headers } = await sign();
    const { socket } = openRequest(port, { ...headers, "content-length": rawBody.length + 1 });
    socket.write(rawBody);
    await eventually(() => expect(calls).toHaveLength(1));
    socket.destroy();
    await calls[0].ended;
    expect(codes()).toEqual(["body_incomplete"]);
    expect(storeCalls()).toBe(0);
  });

  it("before the middleware is reached does not hang it", async () => {
    const reached = gate();
    const before = (request) => new Promise((closed) => reached.work(request.on("close", closed)));
    const { port, codes } = await serve({ before });
    const { socket } = openRequest(port, { ...(await sign()).headers, "content-length": 10 });
    await reached.started;
    socket.destroy();
    await eventually(() => expect(codes()).toEqual(["body_incomplete"]));
  });

  it("mid-handler still has its result recorded", async () => {
    const { work, started, open } = gate();
    const { port, calls, deliver } = await serve({ handler: work });
    const { socket } = post(port, await sign());
    await started;
    socket.destroy();
    await eventually(() => expect(calls[0].socket.destroyed).toBe(true));
    open();
    await calls[0].ended;
    expect(await deliver()).toBe("200 duplicate_run");
  });
});

describe("the middleware never rejects", () => {
  it("when something else answered first", async () => {
    const { work, started, open } = gate();
    const before = (_, response) => void started.then(() => response.end('{"code":"timeout"}'));
    const { port, calls, codes } = await serve({ handler: work, before });
    await post(port, await sign()).answer;
    open();
    await expect(calls[0].ended).resolves.toBeUndefined();
    expect(codes()).toEqual(["handled"]);
  });

  it("when a wrapper around the receiver throws", async () => {
    const port = await listen(createServer(createNodeCallbackMiddleware(crash)));
    expect(await post(port, await sign()).answer).toBe("500 handler_failed");
  });
});
