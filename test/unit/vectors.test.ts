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

  it("prepares a secret unextractably, and again only when it changes", async () => {
    const signed = await sign();
    vi.spyOn(process, "getBuiltinModule").mockReturnValue(undefined);
    const importKey = vi.spyOn(crypto.subtle, "importKey");
    const resolveKey = vi.fn();
    const { send } = setUp({ resolveKey });
    const importsAfter = async (...indexes) => {
      for (const index of indexes) {
        resolveKey.mockReturnValue(`secret-${index}`);
        await send(signed);
      }
      return importKey.mock.calls.length;
    };
    expect(await importsAfter(0, 0, 0)).toBe(1);
    expect(await importsAfter(1, 1, 0)).toBe(3);
    expect((await importKey.mock.results[0].value).extractable).toBe(false);
  });
});
