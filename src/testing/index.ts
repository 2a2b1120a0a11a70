export { type CheckCallbackStoresOptions, checkCallbackStores } from "./conformance.js";
export type { TestAttempt, TestFaults, TestOccurrence } from "./occurrence.js";
export {
  createTestSender,
  type TestDeliveryOptions,
  type TestSender,
  type TestSenderOptions,
} from "./sender.js";
export { type SignCallbackOptions, type SignedCallback, signCallback } from "./sign.js";
export type { TestTarget } from "./transport.js";
