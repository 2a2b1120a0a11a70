import { createDatabase } from "./backend.js";
import { copyOf, deferrable } from "./completion.js";
import { setUp } from "./receiver.js";

/** A receiver that hands every run off. `handOff` gives the job's completion; `worker` is another process. */
export function handingOff(options) {
  const database = createDatabase();
  const receiver = setUp({ stores: database.connect(), handler: ({ defer }) => defer(), ...options });
  async function handOff(fields) {
    const answer = await receiver.deliver({ ...deferrable(), ...fields });
    if (answer !== "202 pending") throw new Error(`The hand-off got ${answer}.`);
    return copyOf(receiver.handler.mock.lastCall[0].completion);
  }
  return { ...receiver, database, handOff, worker: { stores: database.connect() } };
}
