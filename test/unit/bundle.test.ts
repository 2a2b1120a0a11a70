import { fileURLToPath } from "node:url";
import { runInNewContext } from "node:vm";
import { gzipSync } from "node:zlib";
import { build } from "esbuild";
import { expect, it } from "vitest";
import { requestOf, summaryOf } from "../support/fetch.js";
import { key, sign } from "../support/receiver.js";

async function bundle(names, options) {
  const { outputFiles } = await build({
    stdin: {
      contents: `export ${names} from "./index.ts";`,
      resolveDir: fileURLToPath(new URL("../../src", import.meta.url)),
    },
    bundle: true,
    minify: true,
    platform: "neutral",
    write: false,
    ...options,
  });
  return outputFiles[0].text;
}

it("fits a Fetch receiver with memory stores in 12 KB, gzipped", async () => {
  const code = await bundle(`{
    createCallbackReceiver, createFetchCallbackHandler,
    createInMemoryCallbackStores, createRotatingCallbackKeyResolver,
  }`);
  expect(gzipSync(code).length).toBeLessThanOrEqual(12 * 1024);
});

it("loads with no globals at all, and runs with no Buffer, process or Node built-in", async () => {
  const globals = {};
  const api = runInNewContext(`${await bundle("*", { format: "iife", globalName: "api" })}; api`, globals);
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
