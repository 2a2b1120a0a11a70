export { createFetchCallbackHandler, type FetchCallbackHandlerOptions } from "./adapters/fetch.js";
export {
  createLambdaCallbackHandler,
  type LambdaCallbackEvent,
  type LambdaCallbackResult,
} from "./adapters/lambda.js";
export { createNodeCallbackMiddleware, type NodeCallbackResponse } from "./adapters/node.js";
export type { NodeCallbackRequest } from "./adapters/node-body.js";
export { type CallbackBodySource, readExactCallbackBody } from "./adapters/read-body.js";
export type { CallbackRawBody } from "./body.js";
export { type CallbackCompletionOptions, reportCallbackCompletion } from "./completion.js";
export type { CallbackCompletion } from "./completion-format.js";
export type { CallbackDelivery } from "./delivery.js";
export { CallbackError, type CallbackErrorCode } from "./errors.js";
export type { CallbackEvent, CallbackFaultCode } from "./events.js";
export {
  type CallbackKey,
  type CallbackKeyResolver,
  type CallbackKeys,
  createRotatingCallbackKeyResolver,
} from "./keys.js";
export type { CallbackEnvelope, CallbackTrigger } from "./protocol/envelope.js";
export type { CallbackHeaders } from "./protocol/headers.js";
export type { CallbackOutcomeCode, CallbackResponse } from "./protocol/outcomes.js";
export type { CallbackCompletionStatus } from "./protocol/report.js";
export {
  type CallbackReceive,
  type CallbackReceiver,
  type CallbackReceiverOptions,
  createCallbackReceiver,
} from "./receiver.js";
export type { CallbackSchema } from "./schema.js";
export type {
  CallbackStores,
  Claim,
  ClaimResult,
  OccurrenceStore,
  ReplayStore,
  RunClaim,
} from "./stores/interfaces.js";
export { createInMemoryCallbackStores, type InMemoryCallbackStoresOptions } from "./stores/memory.js";
export {
  type CallbackRequest,
  type CallbackVerification,
  type CallbackVerifierOptions,
  createCallbackVerifier,
} from "./verifier.js";
