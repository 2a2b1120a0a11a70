// How the other side verifies a delivery. Each gives its id and its envelope.
import { createHmac, createSecretKey, timingSafeEqual } from "node:crypto";
import { Webhook } from "standardwebhooks";
import { KEY } from "./ours.js";

const webhook = new Webhook(KEY.secret);
const key = createSecretKey(Buffer.from(KEY.secret));

export const standardWebhooks = ({ rawBody, headers }) => ({
  deliveryId: headers["webhook-id"],
  envelope: webhook.verify(rawBody, headers),
});

/** The floor: one HMAC with a prepared key, and one parse. */
export function bareVerify({ rawBody, headers }) {
  const deliveryId = headers["callback-delivery-id"];
  const prefix = `${headers["callback-timestamp"]}.${deliveryId}.`;
  const expected = createHmac("sha256", key).update(prefix).update(rawBody).digest();
  const given = Buffer.from(headers["callback-signature"].slice(3), "hex");
  if (!timingSafeEqual(expected, given)) throw new Error("Forged.");
  return { deliveryId, envelope: JSON.parse(rawBody.toString()) };
}
