import type { Answer, Call } from "./calls.js";

/** Applies calls with distinct ids in one round trip, and gives each one's answer or error in order. */
export type SendBatch = (calls: Call[]) => Promise<(Answer | Error)[]>;

interface Waiting {
  call: Call;
  resolve(answer: Answer): void;
  reject(error: unknown): void;
}

// Bounds how long one batch can keep the server from other work.
const MAX_BATCH = 256;

/**
 * Whether calls may wait for the end of the turn. On Workers that would tie one request to another's I/O.
 * On Next's edge runtime, which has no `versions`, `setImmediate` throws.
 */
const canBatch = () =>
  globalThis.process?.versions &&
  typeof setImmediate === "function" &&
  globalThis.navigator?.userAgent !== "Cloudflare-Workers";

/** Lets the calls of one event-loop turn share a round trip, if `laneOf` gives them the same lane. */
export function batched(
  send: SendBatch,
  laneOf: (call: Call) => string = () => "",
): (call: Call) => Promise<Answer> {
  const batching = canBatch();
  let turn: Waiting[] = [];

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

  /** A second call for an id waits for the next round: one statement cannot change a row twice. */
  async function sendRound(waiting: Waiting[]): Promise<void> {
    const ids = new Set<string>();
    const open = new Map<string, Waiting[]>();
    const batches: Waiting[][] = [];
    const later: Waiting[] = [];
    for (const entry of waiting) {
      if (ids.has(entry.call.id)) {
        later.push(entry);
        continue;
      }
      ids.add(entry.call.id);
      const lane = laneOf(entry.call);
      let batch = open.get(lane);
      if (!batch || batch.length === MAX_BATCH) {
        batch = [];
        open.set(lane, batch);
        batches.push(batch);
      }
      batch.push(entry);
    }
    const sent = batches.map(sendBatch);
    if (later.length === 0) return;
    await Promise.all(sent);
    sendRound(later);
  }

  function endTurn(): void {
    const waiting = turn;
    turn = [];
    sendRound(waiting);
  }

  return (call) =>
    new Promise((resolve, reject) => {
      const entry = { call, resolve, reject };
      if (!batching) sendBatch([entry]);
      else if (turn.push(entry) === 1) setImmediate(endTurn);
    });
}
