import { once } from "node:events";
import { connect, constants, createServer } from "node:http2";
import { expect, it, onTestFinished } from "vitest";
import { createNodeCallbackMiddleware } from "../../src/index.js";
import { listen } from "../support/loopback.js";
import { eventually, fakeTime, setUp, sign, signSized, summary } from "../support/receiver.js";

async function serve() {
  const receiver = setUp();
  const server = createServer(createNodeCallbackMiddleware(receiver.receive));
  const session = connect(`http://127.0.0.1:${await listen(server)}`).on("error", () => {});
  onTestFinished(() => session.destroy());

  function open(headers) {
    const stream = session.request({ ":method": "POST", ...headers }).on("error", () => {});
    const answer = Promise.all([once(stream, "response"), once(stream, "data")]).then(([[head], [body]]) =>
      summary({ status: head[":status"], body }),
    );
    return { stream, answer };
  }
  function post({ rawBody, headers }) {
    const { stream, answer } = open(headers);
    stream.end(rawBody);
    return answer;
  }
  return { ...receiver, server, open, post };
}

it("handles a delivery of the largest size, then knows its replay", async () => {
  const { post } = await serve();
  const signed = await signSized(69_632);
  expect([await post(signed), await post(signed)]).toEqual(["200 handled", "200 duplicate_delivery"]);
});

it.each([
  [69_633, {}],
  [2_000_000, {}],
  [2_000_000, { "content-length": 2_000_000 }],
])("refuses %i bytes with %j, and keeps the session", async (size, length) => {
  const { post } = await serve();
  const { rawBody, headers } = await signSized(size);
  expect(await post({ rawBody, headers: { ...headers, ...length } })).toBe("413 body_too_large");
  expect(await post(await sign())).toBe("200 handled");
});

it("closes the stream of a body that never ends", async () => {
  const advance = fakeTime();
  const { open, server } = await serve();
  const accepted = once(server, "stream");
  const { stream, answer } = open((await sign()).headers);
  stream.write(new Uint8Array(100_000));
  const [served] = await accepted;
  expect(await answer).toBe("413 body_too_large");
  await advance(2000);
  await eventually(() => expect([served.destroyed, stream.closed]).toEqual([true, true]));
});

it("claims nothing for a stream that is reset mid-body", async () => {
  const { open, server, codes, storeCalls } = await serve();
  const { rawBody, headers } = await sign();
  const { stream, answer } = open(headers);
  answer.catch(() => {});
  stream.write(rawBody);
  await once(server, "request");
  stream.destroy(Object.assign(new Error("gone"), { code: constants.NGHTTP2_CANCEL }));
  await eventually(() => expect(codes()).toEqual(["body_incomplete"]));
  expect(storeCalls()).toBe(0);
});
