import { bodyAlreadyRead, checkSize } from "../protocol/body.js";
import type { CallbackReceive } from "../receiver/receiver.js";
import { neverRejecting } from "./answer.js";

/** The part of an API Gateway (v1 or v2), function URL or ALB event that is used here. */
export interface LambdaCallbackEvent {
  httpMethod?: string | undefined;
  requestContext?: object | undefined;
  headers?: Readonly<Record<string, string | undefined>> | null | undefined;
  multiValueHeaders?: Readonly<Record<string, string[] | undefined>> | null | undefined;
  body?: string | null | undefined;
  isBase64Encoded?: boolean | undefined;
}

/** The answer, in the form that all of those take. */
export interface LambdaCallbackResult {
  statusCode: number;
  headers: Record<string, string>;
  /** Only for an ALB with multi-value headers on, which ignores `headers`. */
  multiValueHeaders?: Record<string, string[]>;
  body: string;
  isBase64Encoded: false;
}

function readBody({ body, isBase64Encoded }: LambdaCallbackEvent, limit: number): Uint8Array {
  const text = body ?? "";
  if (typeof text !== "string") throw bodyAlreadyRead();
  // A loose bound that saves decoding megabytes; the exact one is applied to the bytes.
  checkSize(text.length / 2 - 2, limit);
  if (!isBase64Encoded) return new TextEncoder().encode(text);
  const binary = atob(text);
  const bytes = new Uint8Array(binary.length);
  for (let index = 0; index < bytes.length; index++) bytes[index] = binary.charCodeAt(index);
  return bytes;
}

/**
 * Mounts a receiver as an AWS Lambda handler behind API Gateway, a function URL or an ALB.
 * Lambda freezes once it has answered, so `defer(work)` is awaited and answers 200 or 500.
 *
 * @example
 * export const handler = createLambdaCallbackHandler(receive);
 */
export function createLambdaCallbackHandler(
  receive: CallbackReceive,
): (event: LambdaCallbackEvent) => Promise<LambdaCallbackResult> {
  const answer = neverRejecting(receive);
  return async (input) => {
    // A test invocation from the console can be any JSON value.
    const event = input ?? {};
    const context: { http?: { method?: string }; elb?: unknown } = event.requestContext ?? {};
    const { status, headers, body } = await answer({
      method: event.httpMethod ?? context.http?.method,
      // API Gateway v1 sends both forms, and only the multi-value one shows a repeated header.
      headers: { ...event.headers, ...event.multiValueHeaders },
      rawBody: (limit) => readBody(event, limit),
      awaitDeferred: true,
    });
    const result: LambdaCallbackResult = { statusCode: status, headers, body, isBase64Encoded: false };
    if (context.elb && event.multiValueHeaders) {
      result.multiValueHeaders = {};
      for (const [name, value] of Object.entries(headers)) result.multiValueHeaders[name] = [value];
    }
    return result;
  };
}
