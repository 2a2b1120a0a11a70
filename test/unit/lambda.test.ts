import { describe, expect, it, vi } from "vitest";
import { createLambdaCallbackHandler } from "../../src/index.js";
import { crash, setUp, sign, signSized, summary } from "../support/receiver.js";

const lists = (headers) => Object.fromEntries(Object.entries(headers).map(([name, text]) => [name, [text]]));

const SHAPES = {
  "API Gateway v1": (headers, httpMethod) => ({ httpMethod, headers, multiValueHeaders: lists(headers) }),
  "API Gateway v2 and function URLs": (headers, method) => ({
    requestContext: { http: { method } },
    headers,
  }),
  ALB: (headers, httpMethod) => ({ httpMethod, requestContext: { elb: {} }, headers }),
  "ALB with multi-value headers": (headers, httpMethod) => ({
    httpMethod,
    requestContext: { elb: {} },
    multiValueHeaders: lists(headers),
  }),
};

const eventOf = (
  { rawBody, headers },
  { shape = "API Gateway v1", encoding = "utf8", method = "POST" } = {},
) => ({
  ...SHAPES[shape](headers, method),
  body: Buffer.from(rawBody).toString(encoding),
  isBase64Encoded: encoding === "base64",
});

async function invoke(event, { receive } = setUp()) {
  const { statusCode, body } = await createLambdaCallbackHandler(receive)(event);
  return summary({ status: statusCode, body });
}

describe.each(Object.keys(SHAPES))("%s", (shape) => {
  it.each(["utf8", "base64"])("verifies a %s body and answers in its form", async (encoding) => {
    const { receive, handler } = setUp();
    const event = eventOf(await sign({ data: "é🕰" }), { shape, encoding });
    const headers = { "content-type": "application/json" };
    expect(await createLambdaCallbackHandler(receive)(event)).toStrictEqual({
      statusCode: 200,
      headers,
      ...(shape.includes("multi-value") && { multiValueHeaders: lists(headers) }),
      body: '{"code":"handled"}',
      isBase64Encoded: false,
    });
    expect(handler.mock.calls[0][0].data).toBe("é🕰");
  });

  it("refuses a GET", async () => {
    expect(await invoke(eventOf(await sign(), { shape, method: "GET" }))).toBe("405 method_not_allowed");
  });
});

it.each(["utf8", "base64"])("applies the limit to the bytes of a %s body", async (encoding) => {
  const answers = [69_632, 69_633, 2_000_000].map(async (size) =>
    invoke(eventOf(await signSized(size), { encoding })),
  );
  expect(await Promise.all(answers)).toEqual(["200 handled", "413 body_too_large", "413 body_too_large"]);
});

it.each([
  [{ body: null }, "401 invalid_signature"],
  [{ body: null, isBase64Encoded: true }, "401 invalid_signature"],
  [{ body: { parsed: true } }, "500 body_already_read"],
  [{ body: "not base64!", isBase64Encoded: true }, "503 body_incomplete"],
  [{ headers: null, multiValueHeaders: null }, "415 unsupported_media_type"],
  [{ multiValueHeaders: { "callback-key-id": ["key_other", "key_test"] } }, "400 malformed_header"],
])("refuses an event with %j", async (change, answer) => {
  const receiver = setUp();
  expect(await invoke({ ...eventOf(await sign()), ...change }, receiver)).toBe(answer);
  expect(receiver.storeCalls()).toBe(0);
});

it.each([undefined, null, "text", {}])("refuses %j as an event", async (event) => {
  expect(await invoke(event)).toBe("415 unsupported_media_type");
});

it.each([
  ["200 handled", () => {}, "200 duplicate_run"],
  ["500 handler_failed", crash, "200 handled"],
])("awaits defer(work) and answers %s", async (answer, job, retry) => {
  const work = vi.fn(() => new Promise(setImmediate).then(job));
  const receiver = setUp();
  receiver.handler.mockImplementationOnce((delivery) => delivery.defer(work));
  const completion = { token: "token", url: "http://127.0.0.1/unused", deadline: new Date().toISOString() };
  expect(await invoke(eventOf(await sign({ completion })), receiver)).toBe(answer);
  expect(work).toHaveBeenCalledOnce();
  expect(await receiver.deliver()).toBe(retry);
});
