export { createFetchCallbackHandler, type FetchCallbackHandlerOptions } from "./adapters/fetch.js";
export type { CallbackHostOptions } from "./adapters/host.js";
export {
  createLambdaCallbackHandler,
  type LambdaCallbackEvent,
  type LambdaCallbackResult,
} from "./adapters/lambda.js";
export { createNodeCallbackMiddleware, type NodeCallbackResponse } from "./adapters/node.js";
export type { NodeCallbackRequest } from "./adapters/node-body.js";
export { type CallbackBodySource, readExactCallbackBody } from "./adapters/read-body.js";
export type { FetchCallbackRequest } from "./adapters/web-body.js";
export type { CallbackCompletion } from "./claims/completion.js";
export type {
  CallbackStores,
  Claim,
  ClaimResult,
  OccurrenceStore,
  ReplayStore,
  RunClaim,
} from "./claims/stores.js";
export type { CallbackRawBody } from "./protocol/body.js";
export type { CallbackEnvelope, CallbackTrigger } from "./protocol/envelope.js";
export type { CallbackHeaders } from "./protocol/headers.js";
export {
  type CallbackKey,
  type CallbackKeyResolver,
  type CallbackKeys,
  callbackKeysFromEnv,
  createRotatingCallbackKeyResolver,
} from "./protocol/keys.js";
export type { CallbackResponse } from "./protocol/outcomes.js";
export type { CallbackCompletionStatus } from "./protocol/report.js";
export type { CallbackRequest } from "./protocol/request.js";
export {
  type CallbackReceive,
  type CallbackReceiver,
  createCallbackReceiver,
} from "./receiver/receiver.js";
export type { CallbackReceiverOptions, CallbackVerifierOptions } from "./receiver/settings.js";
export {
  type CallbackVerification,
  createCallbackVerifier,
} from "./receiver/verifier.js";
export type { CallbackDelivery } from "./run/delivery.js";
export {
  type CallbackJob,
  type CallbackJobOptions,
  type CallbackJobResult,
  runCallbackJob,
} from "./run/job.js";
export { type CallbackCompletionOptions, reportCallbackCompletion } from "./run/report-completion.js";
export type { CallbackSchema } from "./run/schema.js";
export { settleCallbackRun } from "./run/settle-callback-run.js";
export { createInMemoryCallbackStores, type InMemoryCallbackStoresOptions } from "./stores/memory/index.js";
export type { CallbackInspection, CallbackLease, CallbackRunning } from "./stores/shared/inspect.js";
export type { InspectableCallbackStores, ListableCallbackStores } from "./stores/shared/stores.js";
export type { CallbackEventCause } from "./support/cause.js";
export type { CallbackErrorCode, CallbackFaultCode, CallbackOutcomeCode } from "./support/codes.js";
export { CallbackError, permanentFailure } from "./support/errors.js";
export type { CallbackEvent } from "./support/events.js";
