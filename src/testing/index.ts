export { type CheckCallbackStoresOptions, checkCallbackStores } from "./conformance.js";
export { type SignCallbackOptions, type SignedCallback, signCallback } from "./sign.js";
