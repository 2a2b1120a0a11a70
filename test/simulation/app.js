// The user's code: a receiver, its handler, and the workers behind its queue.
import { NEW_KEY, OLD_KEY } from "./greatwait.js";

/** Stores that a user wrote: the library knows of no backend behind them, so it makes two calls in order. */
function asWrittenByUser({ occurrences, replay }) {
  const wrap = (store) =>
    Object.fromEntries(Object.entries(store).map(([name, method]) => [name, (claim) => method(claim)]));
  return { occurrences: wrap(occurrences), replay: wrap(replay) };
}

/** Gives a process its own stores and receiver. */
export function startApp(world, process) {
  const { setup, database, greatwait } = world;
  const { library } = process;
  process.backend = database.backendFor(process);
  const shipped = library.inspectableStoresOn(process.backend);
  process.stores = setup.stores === "shipped" ? shipped : asWrittenByUser(shipped);

  const keys = () => ({
    current: OLD_KEY,
    next: process.hasNewKey ? { ...NEW_KEY, overlapEndsAt: new Date(greatwait.overlapEndsAt) } : undefined,
  });
  process.receive = library.createCallbackReceiver({
    ...process.stores,
    resolveKey: library.createRotatingCallbackKeyResolver({ keys }),
    handler: (delivery) => handle(world, process, delivery),
    strictOnceOnly: setup.strictOnceOnly,
    concurrency: setup.concurrency,
    leaseMs: setup.leaseMs,
    maxRunMs: setup.maxRunMs,
    onEvent: (event) => world.noteEvent(process, event),
  });
}

async function handle(world, process, delivery) {
  const { random, setup, invariants } = world;
  const sent = world.greatwait.deliveries.get(delivery.deliveryId);
  invariants.handlerCalled(process, sent);
  const form = world.isCalm ? "inline" : random.pick(...setup.forms);
  const task = { sent, reference: delivery, hasLease: true, owner: delivery.completion.claims.owner };

  async function counted(action) {
    process.running++;
    invariants.slotTaken(process);
    await action().finally(() => process.running--);
  }
  const work = () => counted(() => doWork(world, process, task));

  if (form === "inline") await work();
  else if (form === "defer()") await counted(() => handOff(world, process, delivery, sent));
  else {
    delivery.defer(work);
    if (random.chance(setup.blockRate)) process.block(setup.blockMs, "busy");
  }
}

/** One try of the work. `reference` is the delivery, the job or the completion that it was given. */
async function doWork(world, process, { sent, reference, hasLease, owner }) {
  const { random, setup, invariants, isCalm } = world;
  const work = invariants.workStarted(process, sent.run, { hasLease, owner });
  world.trace?.(process, `STARTS the work of ${sent.id}`);
  try {
    if (!isCalm) {
      const signal = hasLease && random.chance(0.25) ? reference.signal : undefined;
      const durationMs = random.pick(0, 0, 3, 1000, setup.longWorkMs);
      if (random.chance(setup.blockRate)) process.block(setup.blockMs, "busy");
      if (durationMs) await process.sleep(durationMs);
      world.mishaps.mayStrike(process, { atFinish: true });

      if (signal?.aborted) return invariants.workAborted(work);
      if (random.chance(0.2)) throw new Error("The work failed.");
      if (random.chance(0.05)) {
        sent.failedPermanently = true;
        throw process.library.permanentFailure();
      }
    }
    if (setup.usesTransactions) await transact(world, process, reference, work);
    else work.finishedAt = process.now;
  } finally {
    work.endedAt = process.now;
    world.trace?.(
      process,
      `ENDS the work of ${sent.id}, ${work.finishedAt <= process.now ? "" : "un"}finished`,
    );
  }
}

/** Records the run in the work's own transaction, which may not end as the work thinks it has. */
async function transact(world, process, reference, work) {
  const { random, database, isCalm } = world;
  const call = process.library.commitCall(reference, process.backend);
  const slip = isCalm ? "none" : random.pick("none", "none", "rolls back", "swallows errors", "throws after");
  world.seen.add(`transaction: ${slip}`);
  if (slip === "rolls back") return;

  const committing = database.commit(process, call, () => world.invariants.committed(work));
  const gaveUp = new Promise((_, reject) =>
    process.loop.setTimeout(() => reject(new Error("No reply.")), 5000),
  );
  try {
    if (!(await Promise.race([committing, gaveUp]))) throw process.library.runAlreadyFinished();
  } catch (error) {
    if (slip !== "swallows errors") throw error;
  }
  if (slip === "throws after") throw new Error("The work failed after its commit.");
}

async function handOff(world, process, delivery, sent) {
  const { random, setup } = world;
  const job = {
    sent,
    json: JSON.stringify(delivery.completion),
    handOff: world.invariants.handedOff(process, sent.run),
  };
  world.trace?.(process, `hands ${sent.id} off`);
  const defersFirst = random.chance(0.5);
  if (defersFirst) delivery.defer();
  enqueue(world, job, process.now);
  const hasOwnClaim = setup.worker === "runCallbackJob";
  if (hasOwnClaim && random.chance(0.3)) enqueue(world, job, process.now);

  // The queue's reply can come after a worker has started, or be an error though the job was queued.
  await process.sleep(random.pick(1, 1, 30, 2000));
  if (hasOwnClaim && random.chance(0.1)) throw new Error("The queue did not reply.");
  if (!defersFirst) delivery.defer();
}

/** An at-least-once queue. It runs a job again if it rejects or seems to have stalled, as after a kill. */
function enqueue(world, job, now, tries = 1) {
  const { random, outside, setup } = world;
  outside.post(now + random.pick(1, 1, 500, 20_000, 70_000), () => {
    const process = world.anyProcess();
    const retries = setup.worker === "runCallbackJob" && tries < 3;
    let isDone = false;
    process.loop.post(outside.now + 1, async () => {
      isDone = await WORKERS[setup.worker](world, process, job.sent, JSON.parse(job.json));
      job.handOff.isOpen = false;
    });
    if (retries) outside.setTimeout(() => isDone || enqueue(world, job, outside.now, tries + 1), 15_000);
  });
}

async function runJob(world, process, sent, completion) {
  let started = false;
  function work(reference) {
    started = true;
    return doWork(world, process, { sent, reference, hasLease: true });
  }
  const onEvent = (event) => world.noteEvent(process, event);
  const options = { stores: process.stores, leaseMs: world.setup.leaseMs, onEvent };
  world.trace?.(process, `takes the job of ${sent.id}`);
  const result = await process.library.runCallbackJob(completion, work, options).catch(() => undefined);
  const outcome = result?.outcome ?? "rejected";
  world.noteEvent(process, { code: `job: ${outcome}`, deliveryId: sent.id });
  world.invariants.jobEnded(process, sent.run, { outcome, started });
  return outcome !== "rejected";
}

/** A worker that takes no claim: it does the work, and then reports. */
async function workThenReport(world, process, sent, completion, options) {
  const working = doWork(world, process, { sent, reference: completion, hasLease: false });
  const status = await working.then(
    () => "succeeded",
    () => "failed",
  );
  await process.library
    .reportCallbackCompletion(completion, status, options)
    .catch((error) => world.noteEvent(process, error));
  return true;
}

/** Each gives whether the queue may forget the job. */
const WORKERS = {
  runCallbackJob: runJob,
  "reports with stores": (world, process, sent, completion) =>
    workThenReport(world, process, sent, completion, { stores: process.stores }),
  "reports without stores": (world, process, sent, completion) =>
    workThenReport(world, process, sent, completion, {}),
};
