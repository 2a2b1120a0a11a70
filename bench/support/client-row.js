import { SMALL_AND_LARGE, textDeliveries } from "./deliveries.js";
import { calling, microsOf } from "./measure.js";
import { createReceiver, through } from "./ours.js";

const [SMALL, LARGE] = Object.keys(SMALL_AND_LARGE);
const onHandlerError = (error) => console.error(error);

export const CLIENT_COLUMNS = [
  SMALL,
  `${SMALL}, 64 in flight`,
  `${LARGE}, 64 in flight`,
  "With a transaction",
];

/** Times callbacks on some stores, for those columns. `commit(delivery, id)` is a handler's transaction. */
export async function timeClient(stores, commit) {
  const contender = (size, inFlight, options) =>
    calling(textDeliveries(SMALL_AND_LARGE[size]), through(createReceiver(stores, options)), inFlight);
  const plain = await microsOf([contender(SMALL, 1), contender(SMALL, 64), contender(LARGE, 64)]);
  if (!commit) return [...plain, ""];
  const handler = (delivery) => commit(delivery, delivery.occurrenceId);
  return [
    ...plain,
    ...(await microsOf([contender(SMALL, 1, { handler, strictOnceOnly: true, onHandlerError })])),
  ];
}
