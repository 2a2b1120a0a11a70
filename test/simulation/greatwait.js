// The sender: it signs, delivers, retries and takes reports. Forgers and replays come from here too.
import { createHmac } from "node:crypto";
import { wallClockAt } from "./process.js";

export const OLD_KEY = { id: "key_old", secret: "simulated-old-secret" };
export const NEW_KEY = { id: "key_new", secret: "simulated-new-secret" };

const MAX_TRIES = 5;
const TOLERANCE_MS = 300_000;

export class Greatwait {
  /** On the wall clock, once the key has been rotated. */
  overlapEndsAt;
  /** By id, each `{ id, run, key, signedAt, deadline, request, isForged, onResult }`. */
  deliveries = new Map();
  #world;

  constructor(world) {
    this.#world = world;
  }

  /** Delivers a run, `{ occurrenceId, redeliveryAttempt }`, until it hears of a success or gives up. */
  deliver(run, { to = this.#world.anyProcess(), tries = 1 } = {}) {
    const { random, outside, setup } = this.#world;
    const delivery = this.#sign(run);
    let isOpen = true;
    delivery.onResult = (result) => {
      const retries = isOpen && result === "retry" && tries < MAX_TRIES;
      isOpen = false;
      const pauseMs = random.below(random.pick(100, 5000, 20_000, 40_000));
      if (retries) outside.setTimeout(() => this.deliver(run, { tries: tries + 1 }), pauseMs);
    };
    // Neither an answer nor a report has come.
    outside.setTimeout(() => delivery.onResult("retry"), setup.deadlineMs);

    this.#send(delivery, to, ({ status }) => {
      const isLost = random.chance(0.15);
      if (!isLost && status !== 202) delivery.onResult(status === 200 || status === 422 ? "final" : "retry");
    });
    if (random.chance(0.15)) {
      const replay = () => this.#send(delivery, this.#world.anyProcess());
      outside.setTimeout(replay, random.below(random.pick(5, 60_000, 400_000)));
    }
  }

  /** Delivers a run once, and passes on the answer. */
  deliverOnce(run, onAnswer) {
    this.#send(this.#sign(run), this.#world.anyProcess(), onAnswer);
  }

  /** Sends what Greatwait did not sign, or signed with a key that may have been retired. */
  forge(run) {
    const forgery = this.#world.random.pick("secret", "body", "occurrence", "old key");
    const keys = { secret: { ...OLD_KEY, secret: "a guess" }, "old key": OLD_KEY };
    const delivery = this.#sign(run, keys[forgery]);
    const { rawBody, headers } = delivery.request;
    if (forgery === "body") rawBody[rawBody.length - 5] ^= 1;
    if (forgery === "occurrence") headers["callback-occurrence-id"] = "occ_other";
    delivery.isForged = forgery !== "old key";
    this.#send(delivery, this.#world.anyProcess());
  }

  /** The `fetch` of a process. */
  takeReport(process, url, { body }) {
    const { random, outside, invariants, setup } = this.#world;
    const delivery = this.deliveries.get(url.slice(url.lastIndexOf("/") + 1));
    const { status } = JSON.parse(body);
    this.#world.trace?.(process, `reports ${status} for ${delivery.id}`);
    if (status === "succeeded") invariants.toldSuccess(process, delivery.run);

    return new Promise((resolve, reject) => {
      if (random.chance(setup.reportLossRate)) {
        process.loop.post(process.now + 5, () => reject(new Error("The network is down.")));
        return;
      }
      outside.post(process.now + 5, () => {
        const ok = outside.now < delivery.deadline;
        if (ok) delivery.onResult?.(status === "succeeded" ? "final" : "retry");
        process.loop.post(outside.now + 5, () => resolve({ ok, status: ok ? 200 : 410 }));
      });
    });
  }

  #sign(run, key = this.overlapEndsAt ? NEW_KEY : OLD_KEY) {
    const { now, setup } = this.#world;
    const id = this.#world.newId(`${run.occurrenceId}_dlv`);
    const signedAt = wallClockAt(now);
    const body = JSON.stringify({
      occurrenceId: run.occurrenceId,
      attempt: run.redeliveryAttempt || 1,
      trigger: { kind: run.redeliveryAttempt ? "redelivery" : "automatic" },
      completion: {
        token: "simulated-token",
        url: `https://greatwait.invalid/${id}`,
        deadline: new Date(signedAt + setup.deadlineMs).toISOString(),
      },
    });
    const signature = createHmac("sha256", key.secret).update(`${signedAt}.${id}.${body}`).digest("hex");
    const headers = {
      "content-type": "application/json",
      "callback-timestamp": String(signedAt),
      "callback-delivery-id": id,
      "callback-occurrence-id": run.occurrenceId,
      "callback-key-id": key.id,
      "callback-signature": `v1=${signature}`,
    };
    const request = { headers, rawBody: Buffer.from(body) };
    const delivery = { id, run, key, signedAt, deadline: now + setup.deadlineMs, request, isForged: false };
    this.deliveries.set(id, delivery);
    return delivery;
  }

  /** Whether a process must accept this delivery now, by its own clock and keys. If not, it must refuse. */
  #isGenuine({ isForged, key, signedAt }, process) {
    const now = process.wallClock();
    const keyIsLive = key === NEW_KEY ? process.hasNewKey : !process.hasNewKey || now < this.overlapEndsAt;
    return !isForged && keyIsLive && Math.abs(now - signedAt) <= TOLERANCE_MS;
  }

  #send(delivery, process, onAnswer) {
    const { outside, invariants, setup } = this.#world;
    process.loop.post(outside.now + 1, async () => {
      const { id, run, request } = delivery;
      const isGenuine = this.#isGenuine(delivery, process);
      this.#world.trace?.(process, `receives ${id}: ${JSON.stringify({ ...run, isGenuine })}`);
      if (isGenuine) process.genuine.add(id);

      const answered = invariants.requestArrived(process, delivery, isGenuine);
      const answer = await process.receive({ ...request, awaitDeferred: setup.awaitDeferred });
      answered(answer);
      if (onAnswer) outside.post(process.now + 1, () => onAnswer(answer));
    });
  }
}
