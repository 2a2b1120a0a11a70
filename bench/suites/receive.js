// `receive` with memory stores, against libraries that only verify.
import Stripe from "stripe";
import { deliveries } from "../support/deliveries.js";
import { calling, ratios } from "../support/measure.js";
import { createReceiver, KEY, readData, through } from "../support/ours.js";
import { bareVerify, standardWebhooks } from "../support/peers.js";

const STANDARD = "standardwebhooks `verify`";
const STRIPE = "stripe `constructEvent`";
const BARE = "bare `createHmac` and `JSON.parse`";

const stripe = ({ rawBody, headers }) =>
  readData(Stripe.webhooks.constructEvent(rawBody, headers["stripe-signature"], KEY.secret).data);

/** The least that the whole job could cost: no header checks, leases, expiry, timeouts or answer. */
function bareWithClaims() {
  const [deliveryIds, runs] = [new Map(), new Map()];
  return (delivery) => {
    const { occurrenceId, data } = bareVerify(delivery);
    const deliveryId = delivery.headers["callback-delivery-id"];
    if (deliveryIds.has(deliveryId) || runs.has(occurrenceId)) throw new Error("A duplicate.");
    const owner = crypto.randomUUID();
    deliveryIds.set(deliveryId, owner);
    runs.set(occurrenceId, owner);
    readData(data);
    deliveryIds.set(deliveryId, true);
    runs.set(occurrenceId, true);
  };
}

const race = ratios();
for (const [size, bytes, count, goals] of [
  ["0.4 KB", 400, 20_000, { [STRIPE]: 1.1 }],
  ["4 KB", 4000, 8000, {}],
  ["64 KB", 64_000, 1000, { [BARE]: 0.95 }],
]) {
  const contender = (scheme, run) => calling(deliveries(scheme, bytes), run, count);
  const contenders = {
    ours: contender("greatwait", through(createReceiver())),
    [STANDARD]: contender("standardwebhooks", standardWebhooks),
    [STRIPE]: contender("stripe", stripe),
    [BARE]: contender("greatwait", (delivery) => readData(bareVerify(delivery).data)),
    ...(bytes === 400 && {
      "the same, plus two bare `Map` claims": contender("greatwait", bareWithClaims()),
    }),
  };
  await race(`\`receive\`, ${size}`, contenders, { [STANDARD]: 1.5, ...goals });
}
