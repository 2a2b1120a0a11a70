import { Readable } from "node:stream";
import { describe, expect, it } from "vitest";
import { CallbackError, readExactCallbackBody } from "../../src/index.js";
import { requestOf } from "../support/fetch.js";
import { crash } from "../support/receiver.js";

async function* iterate(chunks) {
  for (const chunk of chunks) yield typeof chunk === "function" ? chunk() : chunk;
}

describe.each([
  ["a Node stream", (chunks) => Readable.from(iterate(chunks))],
  ["a Request", (chunks) => requestOf({}, ReadableStream.from(iterate(chunks)))],
  ["a ReadableStream", (chunks) => ReadableStream.from(iterate(chunks))],
  ["an async iterable", iterate],
])("%s", (_, source) => {
  const read = (chunks, options) => readExactCallbackBody(source(chunks), options);

  it("gives its exact bytes", async () => {
    const chunks = [Uint8Array.of(0xff, 0), new Uint8Array(), Buffer.from([13, 10]), Uint8Array.of(0xf0)];
    expect([...(await read(chunks, { maxBodyBytes: 5 }))]).toEqual([0xff, 0, 13, 10, 0xf0]);
    expect(await read([])).toHaveLength(0);
  });

  it("stops at 69,632 bytes unless told otherwise", async () => {
    expect(await read([new Uint8Array(69_632)])).toHaveLength(69_632);
    await expect(read([new Uint8Array(69_632), new Uint8Array(1)])).rejects.toMatchObject({ status: 413 });
    await expect(read([new Uint8Array(6)], { maxBodyBytes: 5 })).rejects.toMatchObject({ status: 413 });
  });

  it("is refused if it yields text", async () => {
    await expect(read(["{}"])).rejects.toMatchObject({ code: "body_already_read" });
  });

  it("throws body_incomplete, with the cause, if it breaks off", async () => {
    const error = await read([Uint8Array.of(1), crash]).catch((thrown) => thrown);
    expect(error).toBeInstanceOf(CallbackError);
    expect(error).toMatchObject({ code: "body_incomplete", cause: { message: "crashed on purpose" } });
  });
});

it.each([undefined, null, "{}", {}, { resume: "a parsed field" }, { bodyUsed: false }, { getReader: 1 }])(
  "refuses %j, which is no body",
  async (source) => {
    await expect(readExactCallbackBody(source)).rejects.toMatchObject({ code: "body_already_read" });
  },
);

it("refuses a web stream that was already read to its end", async () => {
  const stream = ReadableStream.from([Uint8Array.of(1)]);
  await readExactCallbackBody(stream);
  await expect(readExactCallbackBody(stream)).rejects.toMatchObject({ code: "body_already_read" });
});

it("applies the limit to bytes that a platform kept", async () => {
  const request = Object.assign(Readable.from([]), { rawBody: Buffer.from("abc") });
  expect(await readExactCallbackBody(request)).toEqual(request.rawBody);
  await expect(readExactCallbackBody(request, { maxBodyBytes: 2 })).rejects.toMatchObject({ status: 413 });
});
