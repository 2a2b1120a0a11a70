import { perTurn, turnEnd } from "../../support/turn.js";
import type { Answer, Call } from "./calls.js";

/** Applies calls with distinct ids in one round trip, and gives each one's answer or error in order. */
export type SendBatch = (calls: Call[]) => Promise<(Answer | Error)[]>;

interface Waiting {
  call: Call;
  resolve(answer: Answer): void;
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
export function batched(
  send: SendBatch,
  { laneOf = () => "", maxCalls = 256 }: Batching = {},
): (call: Call) => Promise<Answer> {
  const endOfTurn = turnEnd();

  async function sendBatch(batch: Waiting[]): Promise<void> {
    try {
      const answers = await send(batch.map(({ call }) => call));
      batch.forEach(({ resolve, reject }, index) => {
        const answer = answers[index];
        if (typeof answer === "string") resolve(answer);
        else reject(answer);
      });
    } catch (error) {
      for (const { reject } of batch) reject(error);
    }
  }

  async function sendLane(waiting: Waiting[]): Promise<unknown> {
    const sent = [];
    for (let start = 0; start < waiting.length; start += maxCalls) {
      if (start) await endOfTurn();
      sent.push(sendBatch(waiting.slice(start, start + maxCalls)));
    }
    return Promise.all(sent);
  }

  /** A second call for an id waits for the next round: one statement cannot change a row twice. */
  async function sendRound(waiting: Waiting[]): Promise<void> {
    const ids = new Set<string>();
    const lanes = new Map<string, Waiting[]>();
    const later: Waiting[] = [];
    for (const entry of waiting) {
      const lane = laneOf(entry.call);
      if (!lanes.has(lane)) lanes.set(lane, []);
      (ids.has(entry.call.id) ? later : lanes.get(lane))?.push(entry);
      ids.add(entry.call.id);
    }
    await Promise.all(Array.from(lanes.values(), sendLane));
    if (later.length) sendRound(later);
  }

  const queue = perTurn(sendRound);
  return (call) => new Promise((resolve, reject) => queue({ call, resolve, reject }));
}
