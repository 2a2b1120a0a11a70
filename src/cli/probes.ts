import { HEADER_NAMES } from "../protocol/headers.js";
import { TOLERANCE_MS } from "../protocol/timestamp.js";
import { byteLength, MAX_DATA_BYTES } from "../testing/sender/limits.js";
import { randomId, type SignCallbackOptions, type SignedCallback } from "../testing/sender/sign.js";
import { isSuccess } from "../testing/sender/verdict.js";

/** The statuses that pass a check. */
export interface Expectation {
  text: string;
  allows(status: number): boolean;
}

/** How a probe differs from a plain, valid delivery. */
export interface Change {
  fields?: Partial<SignCallbackOptions>;
  /** JSON text in place of `--data`. */
  data?: string;
  /** Rewrites the envelope before it is signed. */
  edit?: (envelope: string) => string;
}

/** One check: a delivery, the statuses that pass, and what to do about any other. */
export interface Probe {
  name: string;
  expect: Expectation;
  fix: string;
  make(sign: (change?: Change) => Promise<SignedCallback>): Promise<SignedCallback>;
}

const ACCEPTED: Expectation = { text: "2xx", allows: isSuccess };
const REFUSED: Expectation = { text: "4xx", allows: (status) => status >= 400 && status < 500 };
// 503 is right while the first delivery's work is still going on.
const TOLERATED: Expectation = {
  text: "2xx or 503",
  allows: (status) => isSuccess(status) || status === 503,
};
const exactly = (expected: number): Expectation => ({
  text: `${expected}`,
  allows: (status) => status === expected,
});

// Past the tolerance by enough that a little clock skew does not matter.
const STALE_MS = TOLERANCE_MS + 30_000;

const RAW_BYTES = "Verify the body's bytes as received, before any parser or decoder.";

/** Adds a text field to a JSON object, leaving the rest of it as written. */
const withText = (json: string, text: string) =>
  `{"greatwaitCheck":"${text}"${/^\{\s*\}$/.test(json) ? "" : ","}${json.slice(1)}`;

/** Pads a JSON object to a size in bytes, if it has room for the extra field. */
function paddedTo(size: number, json: string): string {
  const room = size - byteLength(withText(json, ""));
  return room < 0 ? json : withText(json, "x".repeat(room));
}

/** A delivery with one header changed after signing, or removed if `change` gives nothing. */
const withHeader =
  (name: (typeof HEADER_NAMES)[number], change: (value: string) => string | undefined): Probe["make"] =>
  async (sign) => {
    const signed = await sign();
    const value = change(signed.headers[name] as string);
    if (value === undefined) delete signed.headers[name];
    else signed.headers[name] = value;
    return signed;
  };

const staleDelivery = (name: string, skewMs: number): Probe => ({
  name,
  expect: REFUSED,
  fix: "Refuse a timestamp more than 300 s from the clock, past or future.",
  make: (sign) => sign({ fields: { timestamp: Date.now() + skewMs } }),
});

const validDeliveries = (data: string): Probe[] => [
  {
    name: "accepts odd whitespace",
    expect: ACCEPTED,
    fix: `${RAW_BYTES} Never trim or re-serialize it.`,
    make: (sign) => sign({ edit: (text) => ` ${JSON.stringify(JSON.parse(text), null, "\t \r")}\r\n` }),
  },
  {
    name: "accepts multi-byte text",
    expect: ACCEPTED,
    fix: `${RAW_BYTES} Then read it as UTF-8.`,
    make: (sign) => sign({ data: withText(data, "é e\u0301 日本語 🕰 \\u00e9") }),
  },
  {
    name: "accepts 64 KiB of data",
    expect: ACCEPTED,
    fix: "Read the whole body, and allow at least 69,632 bytes.",
    make: (sign) => sign({ data: paddedTo(MAX_DATA_BYTES, data) }),
  },
  {
    name: "accepts an unknown version",
    expect: ACCEPTED,
    fix: "Never refuse a delivery for its version.",
    make: (sign) => sign({ fields: { version: "2099-01-01" } }),
  },
  {
    name: "accepts unknown fields",
    expect: ACCEPTED,
    fix: "Ignore envelope fields that you do not know.",
    make: (sign) => sign({ fields: { addedLater: { nested: [true] } } }),
  },
];

const invalidDeliveries = (data: string): Probe[] => [
  {
    name: "refuses a bad signature",
    expect: REFUSED,
    fix: "Compare the whole signature, in constant time, and answer 401 if it differs.",
    make: withHeader("callback-signature", (value) => value.slice(0, -1) + (value.endsWith("0") ? "1" : "0")),
  },
  {
    name: "refuses a changed body",
    expect: REFUSED,
    fix: "Compute the HMAC over the timestamp, the delivery id and the whole body.",
    async make(sign) {
      const signed = await sign({ fields: { attempt: 1 } });
      const changed = new TextDecoder().decode(signed.rawBody).replace('"attempt":1', '"attempt":2');
      return { ...signed, rawBody: new TextEncoder().encode(changed) };
    },
  },
  {
    name: "refuses an unknown key id",
    expect: exactly(401),
    fix: "Find the key by its id, and answer 401 if there is none, so that Greatwait retries during a rotation.",
    make: withHeader("callback-key-id", () => randomId("key")),
  },
  ...HEADER_NAMES.filter((name) => name !== "content-type").map((name) => ({
    name: `refuses a missing ${name}`,
    expect: REFUSED,
    fix: "Require all five headers before any hashing.",
    make: withHeader(name, () => undefined),
  })),
  {
    name: "refuses a malformed timestamp",
    expect: REFUSED,
    fix: "Check the timestamp's form. A lenient parser reads 12abc as 12, and NaN passes a > test.",
    make: (sign) => sign({ fields: { timestamp: `${Math.floor(Date.now() / 1000)}abc` } }),
  },
  {
    name: "refuses a malformed signature",
    expect: REFUSED,
    fix: "Require v1= and 64 hex digits before comparing.",
    make: withHeader("callback-signature", (value) => value.slice(0, 11)),
  },
  {
    name: "refuses another content type",
    expect: REFUSED,
    fix: "Require Content-Type: application/json.",
    make: withHeader("content-type", () => "text/plain"),
  },
  staleDelivery("refuses an old timestamp", -STALE_MS),
  staleDelivery("refuses a future timestamp", STALE_MS),
  {
    name: "refuses a mismatched occurrence id",
    expect: REFUSED,
    fix: "The header is not signed: require it to equal the body's occurrenceId.",
    make: withHeader("callback-occurrence-id", () => randomId("occ")),
  },
  {
    name: "refuses a signed 2 MB body",
    expect: exactly(413),
    fix: "Stop reading at the size limit, and send 413 before closing the connection.",
    make: (sign) => sign({ data: paddedTo(2 * 1024 * 1024, data) }),
  },
];

/** Every check, in order. The first is the plain callback, without which the others prove nothing. */
export function createProbes(data: string): Probe[] {
  const occurrenceId = randomId("occ");
  const trigger = { kind: "redelivery", sourceAttemptId: randomId("att") } as const;
  const redeliver: Probe["make"] = (sign) => sign({ fields: { occurrenceId, attempt: 3, trigger } });
  let first: Promise<SignedCallback> | undefined;
  const plain: Probe["make"] = (sign) => (first ??= sign({ fields: { occurrenceId } }));

  // The duplicates come at once, while the first delivery's timestamp is fresh.
  return [
    {
      name: "accepts a plain callback",
      expect: ACCEPTED,
      fix: "Check the URL's path, the key, the clock and the signature's formula. If the handler needs data, pass --data.",
      make: plain,
    },
    {
      name: "tolerates a replay",
      expect: TOLERATED,
      fix: "Answer 200 to a delivery id that has finished, and 503 to one still being handled.",
      make: plain,
    },
    {
      name: "tolerates a retry",
      expect: TOLERATED,
      fix: "Answer 200 to a new delivery of a run that has finished, and 503 while the run is held.",
      make: (sign) => sign({ fields: { occurrenceId, attempt: 2 } }),
    },
    {
      name: "tolerates a redelivery",
      expect: TOLERATED,
      fix: "When trigger.kind is redelivery, run the occurrence again and answer 200.",
      make: redeliver,
    },
    {
      name: "tolerates a late copy",
      expect: TOLERATED,
      fix: "Answer 200, without running, to a redelivery at or below the highest finished attempt.",
      make: redeliver,
    },
    ...validDeliveries(data),
    ...invalidDeliveries(data),
  ];
}
