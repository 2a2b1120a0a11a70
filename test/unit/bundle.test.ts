import { runInNewContext } from "node:vm";
import { expect, it } from "vitest";
import { bundle, fetchReceiverSize, SIZE_BUDGET } from "../support/bundle.js";
import { requestOf, summaryOf } from "../support/fetch.js";
import { key, sign } from "../support/receiver.js";

it("fits a Fetch receiver with memory stores in 12 KB, gzipped", async () => {
  expect(await fetchReceiverSize("src/index.ts")).toBeLessThanOrEqual(SIZE_BUDGET);
});

it("loads with no globals at all, and runs with no Buffer, process or Node built-in", async () => {
  const globals = {};
  const api = runInNewContext(
    `${await bundle("src/index.ts", "*", { format: "iife", globalName: "api" })}; api`,
    globals,
  );
  Object.assign(globals, {
    Blob,
    crypto,
    performance,
    setTimeout,
    clearTimeout,
    Response,
    TextDecoder,
    TextEncoder,
  });

  const receive = api.createCallbackReceiver({
    ...api.createInMemoryCallbackStores(),
    resolveKey: api.createRotatingCallbackKeyResolver({ keys: { current: key } }),
    handler() {},
  });
  const response = await api.createFetchCallbackHandler(receive)(requestOf(await sign()));
  expect(await summaryOf(response)).toBe("200 handled");
});
