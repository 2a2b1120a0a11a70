import { afterEach, describe, expect, it, vi } from "vitest";
import { createCallbackReceiver, createInMemoryCallbackStores } from "../../src/index.js";
import known from "../fixtures/vectors.json";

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
