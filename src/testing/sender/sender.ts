import { type CallbackKey, checkedKey } from "../../protocol/keys.js";
import { parseRfc3339 } from "../../protocol/timestamp.js";
import { checkNumbers, checkOption } from "../../support/options.js";
import { hasMethods } from "../../support/values.js";
import { createClock } from "./clock.js";
import { completionFetch, openCompletion } from "./completion-endpoint.js";
import { checkDataSize, checkKeyId, checkOccurrenceId } from "./limits.js";
import { type Courier, startOccurrence, type TestFaults, type TestOccurrence } from "./occurrence.js";
import { randomId, signCallback } from "./sign.js";
import { createSigningKeys, randomKey, type TestKey, type TestKeyRotation } from "./signing-keys.js";
import { type Endpoint, readMethod, readUrl, type TestTarget, transmit } from "./transport.js";

/** Options of `createTestSender`. */
export interface TestSenderOptions {
  /** The endpoint's first key. Default: a random one. */
  key?: CallbackKey | undefined;
  /** How often a delivery or a redelivery is tried. Default 5. */
  maxAttempts?: number | undefined;
  /** From an attempt to its `completion.deadline`. Default 5,000, the shortest that Greatwait gives. */
  deadlineMs?: number | undefined;
  /** The longest wait for an answer. Default 30,000. */
  timeoutMs?: number | undefined;
  /** Default POST. */
  method?: "POST" | "PUT" | undefined;
  /** The path that a Fetch handler sees. Default `/`. */
  path?: string | undefined;
}

/** What to deliver. */
export interface TestDeliveryOptions extends TestFaults {
  /** Any JSON value, up to 65,536 bytes. Default `{}`. */
  data?: unknown;
  /** Default: a new random id. */
  occurrenceId?: string | undefined;
  scheduleId?: string | undefined;
  /** When the occurrence was due: a `Date`, milliseconds, or an ISO instant, which is sent as written. Default: now. */
  plannedFor?: Date | number | string | undefined;
}

/** Greatwait's side of one endpoint. Its functions can be passed around unbound. */
export interface TestSender extends TestKeyRotation {
  /** The endpoint's first key. */
  readonly key: TestKey;
  /** Delivers a new occurrence, retrying at once. Resolves when its state is final, or on a 202. */
  deliver(target: TestTarget, options?: TestDeliveryOptions): Promise<TestOccurrence>;
  /** The sender's clock. Give it to the receiver and its stores as `now` if the test calls `advance`. */
  now(): number;
  /** Skips time, to pass a deadline, a lease or an overlap. */
  advance(ms: number): void;
  /** Takes completion reports without a network: the `fetch` option of `reportCallbackCompletion`. */
  fetch(url: string | URL, init?: RequestInit): Promise<Response>;
}

/** A copy through JSON, so that every attempt carries the same data whatever the test does to the original. */
function snapshot(data: unknown): unknown {
  let json: string | undefined;
  try {
    json = JSON.stringify(data);
  } catch {
    // A cycle or a bigint; refused below.
  }
  checkOption(json, "data", "a JSON value");
  checkDataSize(json, "data");
  return JSON.parse(json);
}

/** The envelope's text for an instant. Text with no time zone is refused, as it would differ between machines. */
function plannedText(instant: unknown): string {
  const isText = typeof instant === "string";
  // A Date is told by its method, since fake timers and test sandboxes bring a class of their own.
  const isTime = typeof instant === "number" || hasMethods(instant, "getTime");
  const date = new Date(isText ? parseRfc3339(instant) : Number(isTime ? instant : NaN));
  const expected = "a Date, milliseconds, or an ISO instant such as 2027-01-31T09:00:00Z";
  checkOption(!Number.isNaN(date.getTime()), "plannedFor", expected);
  return isText ? instant : date.toISOString();
}

/**
 * Plays Greatwait in a test: signs, delivers, retries, redelivers, rotates keys and takes completion
 * reports. It is a model of the protocol, not Greatwait's code. There is nothing to close.
 *
 * @example
 * const sender = createTestSender();
 * const receive = createCallbackReceiver({ ...stores, resolveKey: sender.resolveKey, handler });
 * const occurrence = await sender.deliver(receive, { data: { invoice: 7 }, loseAnswers: 1 });
 */
export function createTestSender(options: TestSenderOptions = {}): TestSender {
  const { key = randomKey(), maxAttempts = 5, deadlineMs = 5000, timeoutMs = 30_000, path = "/" } = options;
  const { id, secret } = checkedKey(key, "key");
  checkKeyId(id, "key.id");
  checkNumbers({ maxAttempts, deadlineMs, timeoutMs });
  checkOption(typeof path === "string" && path.startsWith("/"), "path", "a string that starts with /");
  const method = readMethod(options.method ?? "POST", "method");
  const clock = createClock();
  const { signingKey, ...rotation } = createSigningKeys({ id, secret }, clock.now);

  function courierTo(target: TestTarget): Courier {
    const endpoint: Endpoint =
      typeof target === "function"
        ? { url: new URL(`http://localhost${path}`), handler: target, method, timeoutMs }
        : { url: readUrl(target, "A target that is not a function"), method, timeoutMs };
    return {
      maxAttempts,
      openCompletion: () => openCompletion(endpoint, clock, deadlineMs),
      sign: (fields, deliveryId) =>
        signCallback({ ...fields, deliveryId, key: signingKey(), timestamp: clock.now() }),
      transmit: (signed) => transmit(endpoint, signed),
    };
  }

  return {
    ...rotation,
    key: { id, secret },
    now: clock.now,
    fetch: completionFetch,
    advance(ms) {
      checkOption(Number.isSafeInteger(ms) && ms >= 0, "ms", "an integer from 0");
      clock.advance(ms);
    },
    async deliver(target, given = {}) {
      const {
        data = {},
        occurrenceId = randomId("occ"),
        scheduleId,
        plannedFor = clock.now(),
        loseAnswers,
        ...rest
      } = given;
      // Catches `deliver(receive, { invoice: 7 })`, which would otherwise send no data.
      const [unknown] = Object.keys(rest);
      checkOption(!unknown, `${unknown}, which is not an option of deliver(),`, "inside data");
      checkOccurrenceId(occurrenceId, "occurrenceId");
      const shared = {
        occurrenceId,
        plannedFor: plannedText(plannedFor),
        data: snapshot(data),
        ...(scheduleId && { scheduleId }),
      };
      return startOccurrence(courierTo(target), shared, { loseAnswers });
    },
  };
}
