import { expect, test, vi } from "vitest";
import {
  createCallbackReceiver,
  createFetchCallbackHandler,
  createInMemoryCallbackStores,
} from "../../../src/index.js";

const MB = 1024 * 1024;
const handle = createFetchCallbackHandler(
  createCallbackReceiver({ ...createInMemoryCallbackStores(), resolveKey: () => "secret", handler() {} }),
);

async function statusOnWorkers(source, headers = {}) {
  const init = { method: "POST", headers, body: new ReadableStream(source), duplex: "half" };
  return (await handle(new Request("http://localhost", init), {}, { waitUntil() {} })).status;
}

test("a Worker throws away only a bounded part of a body that never ends", async () => {
  const source = { pull: vi.fn((controller) => controller.enqueue(new Uint8Array(MB))), cancel: vi.fn() };
  expect(await statusOnWorkers(source)).toBe(413);
  expect(source.pull.mock.calls.length).toBeLessThan(12);
  expect(source.cancel).toHaveBeenCalledOnce();
});

test("a Worker answers 413 though the rest of the body never comes", async () => {
  const source = { cancel: vi.fn() };
  expect(await statusOnWorkers(source, { "content-length": String(MB) })).toBe(413);
  expect(source.cancel).toHaveBeenCalledOnce();
});
