import { afterEach, describe, expect, it, vi } from "vitest";
import { createCallbackReceiver, createInMemoryCallbackStores } from "../../src/index.js";
import known from "../fixtures/vectors.json";
import { setUp, sign } from "../support/receiver.js";

afterEach(() => vi.restoreAllMocks());

describe.each(["node:crypto", "Web Crypto"])("known answers through %s", (backEnd) => {
  it.each(known.vectors)("accepts $name", async (vector) => {
    const webSign = vi.spyOn(crypto.subtle, "sign");
    if (backEnd === "Web Crypto") vi.spyOn(process, "getBuiltinModule").mockReturnValue(undefined);
    const handler = vi.fn();
    const receive = createCallbackReceiver({
      ...createInMemoryCallbackStores(),
      resolveKey: () => vector.secret,
      now: () => known.nowMs,
      handler,
    });

    const response = await receive({
      rawBody: Buffer.from(vector.bodyBase64, "base64"),
      headers: {
        "Content-Type": "application/json",
        "Callback-Timestamp": vector.timestamp,
        "Callback-Delivery-Id": vector.deliveryId,
        "Callback-Occurrence-Id": vector.occurrenceId,
        "Callback-Key-Id": "key_vector",
        "Callback-Signature": vector.signature,
      },
    });

    expect(response).toMatchObject({ status: 200, body: '{"code":"handled"}' });
    expect(handler).toHaveBeenCalledOnce();
    expect(webSign).toHaveBeenCalledTimes(backEnd === "Web Crypto" ? 1 : 0);
  });
});

describe("Web Crypto", () => {
  it.each([undefined, { versions: {} }])("is used where process is %j", async (host) => {
    const signed = await sign();
    const webSign = vi.spyOn(crypto.subtle, "sign");
    vi.stubGlobal("process", host);
    const { send } = setUp();
    vi.unstubAllGlobals();
    expect(await send(signed)).toBe("200 handled");
    expect(webSign).toHaveBeenCalledOnce();
  });

  it("makes no key that could be exported", async () => {
    const signed = await sign();
    vi.spyOn(process, "getBuiltinModule").mockReturnValue(undefined);
    const importKey = vi.spyOn(crypto.subtle, "importKey");
    expect(await setUp().send(signed)).toBe("200 handled");
    expect((await importKey.mock.results[0].value).extractable).toBe(false);
  });
});
