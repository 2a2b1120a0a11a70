// Three receivers on shared stores, a queue worker and Greatwait, played through one history.
import {
  createCallbackReceiver,
  createInMemoryCallbackStores,
  createRotatingCallbackKeyResolver,
  reportCallbackCompletion,
} from "../../src/index.js";
import { signCallback } from "../../src/testing/index.js";
import { installClock, settle } from "./clock.js";
import { createInvariants } from "./invariants.js";

const STORE_TIMEOUT_MS = 5000;
const MAX_RUN_MS = 60_000;
const HORIZON_MS = 200_000;
// A strict lease runs to the deadline by the receiver's clock, which may be 300 s slow.
const LONGEST_LEASE_MS = 340_000;
const OLD_KEY = { id: "key_old", secret: "simulated-old-secret" };
const NEW_KEY = { id: "key_new", secret: "simulated-new-secret" };
const CALM_WORK = { form: "inline", durationMs: 0, ending: "finishes" };

const never = () => new Promise(() => {});

/** Plays a history and gives the invariants it broke. Every code that it meets is added to `seen`. */
export async function play(history, scheduler, seen) {
  const { strictOnceOnly } = history;
  const [realFetch, { stackTraceLimit }] = [globalThis.fetch, Error];
  // Stacks would be a large part of the time.
  Error.stackTraceLimit = 0;
  const clock = installClock(Date.UTC(2027, 0, 1));
  const invariants = createInvariants(strictOnceOnly);
  const shared = createInMemoryCallbackStores({ now: clock.now });
  /** By delivery id. */
  const runs = new Map();
  /** By owner: its renewals and finishes. */
  const writes = new Map();
  const reportsToLose = new Set();
  const unrecorded = new Set();
  let [calm, storeCalls, workCount, overlapEndsAt] = [false, 0, 0, undefined];

  /** A point at which the scheduler may run anything else first, and at which a dead process stops. */
  async function step(process) {
    if (!calm) await scheduler.schedule(Promise.resolve());
    if (process?.dead) await never();
  }

  function faultyStores(process) {
    const faulty = (store, operation) => async (claim) => {
      if (process.dead) return never();
      if (store === "replay") invariants.touched(runs.get(claim.id));
      const { from, length } = history.outage;
      const index = storeCalls++;
      const fault = calm
        ? undefined
        : index >= from && index < from + length
          ? "fails"
          : history.storeFaults[index];
      const write = { fault, startedAt: clock.now() };
      if (store === "occurrences" && /renew|finish/.test(operation)) {
        writes.set(claim.owner, [...(writes.get(claim.owner) ?? []), write]);
      }

      // A call already on the wire applies even if its sender dies.
      await step();
      if (fault === "fails") throw new Error("store failed");
      if (fault === "stalls") return never();
      if (fault === "applies late") await clock.sleep(STORE_TIMEOUT_MS * 2);
      const answer = shared[store][operation](claim);
      await step(process);
      if (fault === "applies, then fails") throw new Error("reply lost");
      if (fault === "applies, no reply") return never();
      write.endedAt = clock.now();
      return answer;
    };
    const wrap = (store) =>
      Object.fromEntries(Object.keys(shared[store]).map((name) => [name, faulty(store, name)]));
    return { occurrences: wrap("occurrences"), replay: wrap("replay") };
  }

  const failed = ({ fault, startedAt, endedAt = clock.now() }) =>
    fault || endedAt - startedAt >= STORE_TIMEOUT_MS;

  async function handler(process, delivery) {
    const run = process.arrivals.get(delivery.rawBody);
    const plan = (!calm && history.works[workCount++]) || CALM_WORK;
    const { owner } = delivery.completion.claims;
    const claimedAt = clock.now();
    const handedOff = plan.form === "defer()";
    invariants.touched(run);
    if (plan.reportLost) reportsToLose.add(delivery.deliveryId);

    async function work() {
      if (process.dead && !handedOff) return never();
      const record = { run, handedOff, state: "running" };
      record.couldNotRecord = () =>
        process.dead ||
        writes.get(owner)?.some(failed) ||
        (!strictOnceOnly && (record.endedAt ?? clock.now()) - claimedAt >= MAX_RUN_MS);
      invariants.starting(record);
      const signal = plan.ending === "heeds the signal" && !handedOff ? delivery.signal : undefined;
      if (plan.durationMs) await clock.sleep(plan.durationMs);
      await step(handedOff ? undefined : process);
      record.endedAt = clock.now();
      record.state = plan.ending === "throws" || signal?.aborted ? "gave up" : "finished";
      if (plan.ending === "throws") throw new Error("work failed");
    }

    if (plan.form === "inline") return work();
    if (plan.form === "defer(work)") return delivery.defer(work);
    const copy = JSON.parse(JSON.stringify(delivery.completion));
    const options = { stores: faultyStores({}), onEvent: () => unrecorded.add(delivery.deliveryId) };
    step()
      .then(work)
      .then(
        () => "succeeded",
        () => "failed",
      )
      .then((status) => reportCallbackCompletion(copy, status, options))
      .catch((error) => seen.add(error.code));
    return delivery.defer();
  }

  function startProcess(skewMs, hasNewKey) {
    const process = { skewMs, hasNewKey, arrivals: new Map() };
    const keys = () => ({
      current: OLD_KEY,
      next: process.hasNewKey ? { ...NEW_KEY, overlapEndsAt: new Date(overlapEndsAt) } : undefined,
    });
    process.receive = createCallbackReceiver({
      ...faultyStores(process),
      resolveKey: createRotatingCallbackKeyResolver({ keys }),
      handler: (delivery) => handler(process, delivery),
      now: () => clock.now() + skewMs,
      strictOnceOnly,
      maxRunMs: strictOnceOnly ? undefined : MAX_RUN_MS,
      onEvent({ code, deliveryId }) {
        seen.add(code);
        if (code === "finish_failed") unrecorded.add(deliveryId);
      },
    });
    return process;
  }
  const processes = history.skewsMs.map((skewMs) => startProcess(skewMs, false));

  // The report can overtake a stalled finish, so it never counts as proof that the run is on record.
  globalThis.fetch = async (url, { body }) => {
    const deliveryId = url.split("/").at(-1);
    if (JSON.parse(body).status === "succeeded") invariants.toldSuccess(runs.get(deliveryId), false);
    await step();
    if (reportsToLose.has(deliveryId)) throw new Error("network down");
    return { ok: true };
  };

  async function sign({ occurrence, redeliveryAttempt, forgery }) {
    const deliveryId = `dlv_${runs.size}`;
    const occurrenceId = `occ_${occurrence}`;
    const current = overlapEndsAt ? NEW_KEY : OLD_KEY;
    const key = { secret: { ...current, secret: "guess" }, "retired key": OLD_KEY }[forgery] ?? current;
    const run = { deliveryId, occurrenceId, redeliveryAttempt, forgery, key, signedAt: clock.now() };
    runs.set(deliveryId, run);
    const deadline = new Date(clock.now() + 40_000).toISOString();
    const request = await signCallback({
      key,
      deliveryId,
      occurrenceId,
      timestamp: String(clock.now()),
      attempt: redeliveryAttempt || 1,
      trigger: { kind: redeliveryAttempt ? "redelivery" : "automatic" },
      completion: { token: "simulated-token", url: `https://greatwait.invalid/${deliveryId}`, deadline },
    });
    if (forgery === "body") request.rawBody[request.rawBody.length - 5] ^= 1;
    if (forgery === "occurrence") request.headers["callback-occurrence-id"] = "occ_other";
    run.forged = Boolean(forgery) && forgery !== "retired key";
    return { run, request };
  }

  async function send({ run: signed, request }, process) {
    const receiverNow = clock.now() + process.skewMs;
    const retired = signed.key === OLD_KEY && process.hasNewKey && receiverNow >= overlapEndsAt;
    const unprovable =
      Math.abs(receiverNow - signed.signedAt) > 300_000 || (signed.key === NEW_KEY && !process.hasNewKey);
    const run = invariants.arriving({ ...signed, forged: signed.forged || retired || unprovable });
    const rawBody = request.rawBody.slice();
    process.arrivals.set(rawBody, run);
    const { status, body } = await process.receive({ ...request, rawBody });
    if (process.dead) return undefined;
    if (status === 200)
      invariants.toldSuccess(run, body.includes("handled") && !unrecorded.has(run.deliveryId));
    else if (status !== 202) invariants.refused(run, status);
    return status;
  }

  const HAPPENINGS = {
    crash({ to }) {
      processes[to].dead = true;
      processes[to] = startProcess(processes[to].skewMs, Boolean(overlapEndsAt));
    },
    "time passes": ({ ms }) => pendingMs.push(ms),
    rotation({ to, ms }) {
      overlapEndsAt ??= clock.now() + ms;
      processes[to].hasNewKey = true;
    },
    "key deploy"() {
      for (const process of processes) process.hasNewKey = Boolean(overlapEndsAt);
    },
  };
  const pendingMs = [];

  try {
    for (const delivery of history.deliveries) {
      (delivery.afterMs ? clock.sleep(delivery.afterMs) : step()).then(async () => {
        const signed = await sign(delivery);
        for (const to of [delivery.to, ...delivery.replayTo]) step().then(() => send(signed, processes[to]));
      });
    }

    const end = clock.now() + HORIZON_MS;
    for (let steps = 0; ; ) {
      await settle();
      if (pendingMs.length) await clock.advance(pendingMs.shift());
      else if (scheduler.count()) {
        for (const happening of history.happenings)
          if (happening.afterSteps === steps) HAPPENINGS[happening.kind](happening);
        steps++;
        await scheduler.waitOne();
      } else if (clock.now() + clock.idleMs() < end) await clock.advance(clock.idleMs());
      else break;
    }

    // Everything restarts healthy, the leases end, and Greatwait retries every run. Its answers may all have been lost.
    for (const process of processes) process.dead = true;
    clock.clear();
    await clock.advance(LONGEST_LEASE_MS);
    calm = true;
    const healthy = startProcess(0, Boolean(overlapEndsAt));
    for (const delivery of history.deliveries) {
      const signed = await sign({ ...delivery, forgery: undefined });
      invariants.retriedInCalm(signed.run, await send(signed, healthy));
    }
    return invariants.violations;
  } finally {
    clock.uninstall();
    globalThis.fetch = realFetch;
    Error.stackTraceLimit = stackTraceLimit;
  }
}
