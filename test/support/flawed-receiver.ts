import { createHmac } from "node:crypto";
import { buffer } from "node:stream/consumers";
import { key } from "./receiver.js";

const HEADERS = ["timestamp", "delivery-id", "occurrence-id", "key-id", "signature"];
const FIELDS = "version type scheduleId occurrenceId plannedFor attempt trigger completion data".split(" ");

/** The protocol's rules, written apart from the library. A flawed receiver replaces exactly one. */
export const CORRECT = {
  maxBytes: 69_632,
  tooLarge: 413,
  isJson: (type) => type === "application/json",
  missingHeader: 400,
  seconds: (text) => (/^\d+$/.test(text) ? Number(text) : Number.NaN),
  isFresh: (ageSeconds) => Math.abs(ageSeconds) <= 300,
  secretFor: (keyId) => (keyId === key.id ? key.secret : undefined),
  unknownKey: 401,
  signedBytes: (body) => body,
  matches: (given, expected) => given === expected,
  sameOccurrence: (header, signed) => header === signed,
  understands: (_envelope, _knownFields) => true,
  replay: 200,
  retry: 200,
  redelivery: 200,
  lateCopy: 200,
};

/** A `node:http` listener that follows `CORRECT`, but for `flaw`. A rule that throws answers 500. */
export function receiverWith(flaw) {
  const rules = { ...CORRECT, ...flaw };
  const seen = new Set();
  const isRepeat = (id) => seen.has(id) || !seen.add(id);

  function statusFor(headers, body) {
    if (body.length > rules.maxBytes) return rules.tooLarge;
    if (!rules.isJson(headers["content-type"])) return 415;
    const values = HEADERS.map((name) => headers[`callback-${name}`]);
    if (values.includes(undefined)) return rules.missingHeader;
    const [timestamp, deliveryId, occurrenceId, keyId, signature] = values;
    if (!rules.isFresh(Date.now() / 1000 - rules.seconds(timestamp))) return 401;
    const secret = rules.secretFor(keyId);
    if (!secret) return rules.unknownKey;
    const hmac = createHmac("sha256", secret).update(`${timestamp}.${deliveryId}.`);
    if (!rules.matches(signature, `v1=${hmac.update(rules.signedBytes(body)).digest("hex")}`)) return 401;
    const envelope = JSON.parse(body);
    if (!rules.sameOccurrence(occurrenceId, envelope.occurrenceId)) return 400;
    if (!rules.understands(envelope, FIELDS)) return 400;
    if (isRepeat(deliveryId)) return rules.replay;
    if (envelope.trigger.kind === "automatic") return isRepeat(occurrenceId) ? rules.retry : 200;
    return isRepeat(`${occurrenceId}:${envelope.attempt}`) ? rules.lateCopy : rules.redelivery;
  }

  return async (request, response) => {
    try {
      response.statusCode = statusFor(request.headers, await buffer(request));
    } catch {
      response.statusCode = 500;
    }
    response.end();
  };
}
