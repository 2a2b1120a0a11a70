// The built package as every benchmark uses it: default options, and a handler that reads `data`.
import {
  createCallbackReceiver,
  createInMemoryCallbackStores,
  createRotatingCallbackKeyResolver,
} from "../../dist/index.js";

/** One key for every library. The secret is base64 because standardwebhooks needs that. */
export const KEY = { id: "key_bench0001", secret: "c2VjcmV0LWZvci10aGUtYmVuY2htYXJrcy1vbmx5" };

export const resolveKey = createRotatingCallbackKeyResolver({ keys: { current: KEY } });

/** The work, for us and for every peer. */
export function readData(data) {
  if (typeof data.customer !== "string") throw new Error("The data did not arrive.");
}

/** A receiver, on memory stores unless others are given. */
export const createReceiver = (stores = createInMemoryCallbackStores(), options = {}) =>
  createCallbackReceiver({
    ...stores,
    resolveKey,
    handler: async (delivery) => readData(delivery.data),
    ...options,
  });

/** Throws unless an answer's body has this code. */
export function expectCode(body, code = "handled") {
  if (!body.includes(code)) throw new Error(`Expected ${code}, got ${body}`);
}

/** Makes the function that passes a delivery to `receive` and checks the answer. */
export const through = (receive, code) => async (delivery) =>
  expectCode((await receive(delivery)).body, code);
