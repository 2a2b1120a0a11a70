// Fresh deliveries of one envelope, signed in each library's own scheme.
import { createHmac, randomUUID } from "node:crypto";
import { KEY } from "./ours.js";

const newId = (prefix) => `${prefix}_${randomUUID().replaceAll("-", "").slice(0, 26)}`;
const hmac = (key, prefix, body, encoding) =>
  createHmac("sha256", key).update(prefix).update(body).digest(encoding);

/** `data` as JSON of about `bytes`, in one of these shapes. */
const SHAPES = {
  records: (index) => ({
    sku: `sku-${index}`,
    quantity: index % 7,
    cents: 1999 + index,
    gift: index % 2 === 0,
  }),
  text: (index) => `${index}: Zoë ordered 東京 tea 🎉 and asked for it to be left "by the door".\n`.repeat(3),
};

function dataOf(bytes, shape) {
  const data = { customer: "cus_0001", items: [] };
  for (let size = 0; size < bytes; ) {
    data.items.push(SHAPES[shape](data.items.length));
    size += Buffer.byteLength(JSON.stringify(data.items.at(-1))) + 1;
  }
  return JSON.stringify(data);
}

const SCHEMES = {
  greatwait: (body, id, at, occurrenceId) => ({
    "callback-timestamp": at,
    "callback-delivery-id": id,
    "callback-occurrence-id": occurrenceId,
    "callback-key-id": KEY.id,
    "callback-signature": `v1=${hmac(KEY.secret, `${at}.${id}.`, body, "hex")}`,
  }),
  forged: (body, ...rest) => SCHEMES.greatwait(body.subarray(1), ...rest),
  standardwebhooks: (body, id, at) => ({
    "webhook-id": id,
    "webhook-timestamp": at,
    "webhook-signature": `v1,${hmac(Buffer.from(KEY.secret, "base64"), `${id}.${at}.`, body, "base64")}`,
  }),
};

const ENVELOPE_BYTES = 400;

/** Makes a source of `{ rawBody, headers }` whose bodies have about `bytes`. With `retriesOf`, all are of that occurrence. */
export function deliveries(scheme, bytes, { shape = "records", retriesOf } = {}) {
  const data = dataOf(bytes - ENVELOPE_BYTES, shape);
  return () => {
    const occurrenceId = retriesOf ?? newId("occ");
    const rawBody = Buffer.from(
      `{"version":"2026-08-23","type":"schedule.occurrence","scheduleId":"sch_bench0001","occurrenceId":"${occurrenceId}",` +
        `"plannedFor":"2027-01-01T00:00:00.000Z","attempt":1,"trigger":{"kind":"automatic"},"completion":{"token":` +
        `"${newId("tok")}","url":"https://greatwait.invalid/complete","deadline":"2027-01-01T00:15:00.000Z"},"data":${data}}`,
    );
    const headers = {
      host: "127.0.0.1",
      "user-agent": "bench",
      "content-type": "application/json",
      "content-length": `${rawBody.length}`,
      ...SCHEMES[scheme](rawBody, newId("dlv"), `${Math.floor(Date.now() / 1000)}`, occurrenceId),
    };
    // Through JSON, so that the strings are flat, as an HTTP parser's are.
    return { rawBody, headers: JSON.parse(JSON.stringify(headers)) };
  };
}

/** Inputs for the suites that time our other ways in. No comparison uses these sizes, or this shape. */
export const SMALL_AND_LARGE = { "1.1 KB": 1100, "41 KB": 41_000 };
export const textDeliveries = (bytes, scheme = "greatwait") => deliveries(scheme, bytes, { shape: "text" });
