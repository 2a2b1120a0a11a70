import type { Backend, Call, Reply } from "../../claims/backend.js";
import { applyInOrder } from "../../claims/in-order.js";
import { CallbackError } from "../../support/errors.js";
import { sleep } from "../../support/time.js";
import { batched } from "../shared/batch.js";
import { sweepPacer } from "../shared/sql.js";
import { applyBatch, applyBatchV1 } from "./apply.js";
import type { Connection } from "./connection.js";
import { readHeldRuns, readRecords } from "./read.js";
import type { Tables } from "./tables.js";

/** What became of a call: its reply, or why it must be sent again. */
type Attempt = Reply | "locked" | "no pairs";

// A larger burst is faster spread over several connections.
const MAX_CALLS = 32;

// About four seconds in all, which is within the default `storeTimeoutMs`.
const LOCKED_PAUSES_MS = [0, 10, 30, 100, 250, 500, 1000, 2000];

const isPair = (call: Call): boolean => call.deliveryRecordId !== undefined;

/** The backend on a connection's tables. */
export function postgresBackend(connection: Connection, tables: Tables): Required<Backend> {
  const shouldSweep = sweepPacer();

  function send(calls: Call[]): Promise<Attempt[]> {
    return tables.forWriting(async (place) => {
      if (place.needsUpgrade && calls.some(isPair)) return calls.map(() => "no pairs");
      const batch = { operation: (calls[0] as Call).operation, calls, sweep: shouldSweep(calls) };
      const result = await (place.needsUpgrade ? applyBatchV1 : applyBatch)(connection, place, batch);
      return result === "locked" ? calls.map(() => result) : result;
    });
  }

  const sendAlone = async (call: Call) => (await send([call]))[0] as Attempt;
  const sendFirst = connection.sharesRoundTrips
    ? batched<Attempt>(send, { laneOf: (call) => `${call.operation} ${isPair(call)}`, maxCalls: MAX_CALLS })
    : sendAlone;

  async function apply(call: Call): Promise<Reply> {
    let attempt = await sendFirst(call);
    // One locked row fails its whole batch, so each call is tried again alone. The pauses hold no connection.
    for (let tries = 0; attempt === "locked"; tries++) {
      const pauseMs = LOCKED_PAUSES_MS[tries];
      if (pauseMs === undefined) {
        throw new CallbackError(
          "store_unavailable",
          `Another transaction keeps the record ${call.id} locked.`,
        );
      }
      if (pauseMs > 0) await sleep(pauseMs);
      attempt = await sendAlone(call);
    }
    return attempt === "no pairs" ? applyInOrder(apply, call) : attempt;
  }

  return {
    pairs: true,
    apply: connection.watch?.(apply) ?? apply,
    async read(ids) {
      const snapshot = await tables.forReading((place) => readRecords(connection, place, ids));
      return snapshot ?? { now: Date.now(), records: ids.map(() => undefined) };
    },
    async heldRuns(limit) {
      return (await tables.forReading((place) => readHeldRuns(connection, place, limit))) ?? [];
    },
  };
}
