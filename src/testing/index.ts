export { type CheckCallbackStoresOptions, checkCallbackStores } from "./conformance/conformance.js";
export type { TestAttempt, TestFaults, TestOccurrence } from "./sender/occurrence.js";
export {
  createTestSender,
  type TestDeliveryOptions,
  type TestSender,
  type TestSenderOptions,
} from "./sender/sender.js";
export { type SignCallbackOptions, type SignedCallback, signCallback } from "./sender/sign.js";
export type { TestTarget } from "./sender/transport.js";
