// The peers, each called as its own documentation shows.
import { createHmac, createSecretKey, timingSafeEqual } from "node:crypto";
import { Webhook } from "standardwebhooks";
import { KEY, readData } from "./ours.js";

const webhook = new Webhook(KEY.secret);
const key = createSecretKey(Buffer.from(KEY.secret));

export const standardWebhooks = ({ rawBody, headers }) => readData(webhook.verify(rawBody, headers).data);

/** The floor: one HMAC with a prepared key, and one parse. Gives the envelope. */
export function bareVerify({ rawBody, headers }) {
  const prefix = `${headers["callback-timestamp"]}.${headers["callback-delivery-id"]}.`;
  const expected = createHmac("sha256", key).update(prefix).update(rawBody).digest();
  if (!timingSafeEqual(expected, Buffer.from(headers["callback-signature"].slice(3), "hex")))
    throw new Error("Forged.");
  return JSON.parse(rawBody.toString());
}
