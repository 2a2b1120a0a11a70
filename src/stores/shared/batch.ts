import type { Call, Reply } from "../../claims/backend.js";
import { CallbackError } from "../../support/errors.js";
import { perTurn, turnEnd } from "../../support/turn.js";

/** Applies calls with distinct ids in one round trip, and gives each one's reply or error in order. */
export type SendBatch<Result = Reply> = (calls: Call[]) => Promise<(Result | Error)[]>;

interface Waiting<Result> {
  call: Call;
  resolve(result: Result): void;
  reject(error: unknown): void;
}

/** How a backend wants its calls grouped. */
export interface Batching {
  /** Only calls of one lane share a batch. */
  laneOf?: (call: Call) => string;
  /** Bounds how long one batch keeps the server busy. A lane's further batches leave a turn apart. */
  maxCalls?: number;
}

/** Lets the calls of one event-loop turn share a round trip. */
export function batched<Result = Reply>(
  send: SendBatch<Result>,
  { laneOf = () => "", maxCalls = 256 }: Batching = {},
): (call: Call) => Promise<Result> {
  const endOfTurn = turnEnd();

  async function sendBatch(batch: Waiting<Result>[]): Promise<void> {
    try {
      const results = await send(batch.map(({ call }) => call));
      batch.forEach(({ resolve, reject }, index) => {
        const result = results[index] ?? new CallbackError("store_unavailable", "The store gave no reply.");
        // By tag, because `instanceof` fails across realms, as under Jest.
        if (Object.prototype.toString.call(result) === "[object Error]") reject(result);
        else resolve(result as Result);
      });
    } catch (error) {
      for (const { reject } of batch) reject(error);
    }
  }

  async function sendLane(waiting: Waiting<Result>[]): Promise<unknown> {
    const sent = [];
    for (let start = 0; start < waiting.length; start += maxCalls) {
      if (start) await endOfTurn();
      sent.push(sendBatch(waiting.slice(start, start + maxCalls)));
    }
    return Promise.all(sent);
  }

  /** A second call for an id waits for the next round: one statement cannot change a row twice. */
  async function sendRound(waiting: Waiting<Result>[]): Promise<void> {
    const ids = new Set<string>();
    const lanes = new Map<string, Waiting<Result>[]>();
    const later: Waiting<Result>[] = [];
    for (const entry of waiting) {
      const { id, deliveryRecordId = id } = entry.call;
      const lane = laneOf(entry.call);
      if (!lanes.has(lane)) lanes.set(lane, []);
      if (ids.has(id) || ids.has(deliveryRecordId)) later.push(entry);
      else lanes.get(lane)?.push(entry);
      ids.add(id).add(deliveryRecordId);
    }
    await Promise.all(Array.from(lanes.values(), sendLane));
    if (later.length) sendRound(later);
  }

  // A full batch leaves at once, so that the server works on it while this process prepares the next.
  const queue = perTurn(sendRound, maxCalls);
  return (call) => new Promise((resolve, reject) => queue({ call, resolve, reject }));
}
