// Work that is handed off: the queue, and the three kinds of worker behind it.
import { doWork } from "./work.js";

/** The part of a handler that queues a job. */
export async function handOff(world, process, delivery, sent) {
  const { random, setup, invariants } = world;
  const job = { sent, completion: delivery.completion, handOff: invariants.handedOff(process, sent.run) };
  world.trace?.(process, `hands ${sent.id} off`);
  const defersFirst = random.chance(0.5);
  if (defersFirst) delivery.defer();
  enqueue(world, job, process.now);
  const repeatsAreSafe = setup.worker === "runCallbackJob";
  if (repeatsAreSafe && random.chance(0.3)) enqueue(world, job, process.now);

  // The queue's reply can come after a worker has started, or be an error though the job was queued.
  await process.sleep(random.pick(1, 1, 30, 2000));
  if (repeatsAreSafe && random.chance(0.1)) {
    invariants.handOffFailed(process, job.handOff);
    throw new Error("The queue did not reply.");
  }
  if (!defersFirst) delivery.defer();
}

/** An at-least-once queue. It runs a job again if it rejects or seems to have stalled, as after a kill. */
function enqueue(world, job, now, tries = 1) {
  const { random, outside, setup } = world;
  outside.post(now + random.pick(1, 1, 500, 20_000, 70_000), () => {
    const process = world.anyProcess();
    // A queue in the receiver's own memory passes the completion itself, not a copy.
    const isLive =
      process === job.handOff.process && setup.worker !== "reports without stores" && random.chance(0.5);
    const completion = isLive ? job.completion : JSON.parse(JSON.stringify(job.completion));
    const worker = setup.worker === "runCallbackJob" ? runJob : workThenReport;
    let isDone = false;
    process.loop.post(outside.now + 1, async () => {
      world.trace?.(process, `takes the job of ${job.sent.id}${isLive ? ", with the live completion" : ""}`);
      isDone = await worker(world, process, { ...job, completion });
      job.handOff.isOpen = false;
    });
    if (worker === runJob && tries < 3) {
      outside.setTimeout(() => isDone || enqueue(world, job, outside.now, tries + 1), 15_000);
    }
  });
}

/** Gives whether the queue may forget the job. */
async function runJob(world, process, { sent, completion, handOff }) {
  const { random, setup, invariants } = world;
  let started = false;
  function work(job) {
    started = true;
    // A transaction may be given the completion in place of the job.
    const reference = random.pick(job, completion);
    return doWork(world, process, { sent, reference, lease: job, handOff });
  }
  const onEvent = (event) => {
    if (event.code === "deferred_failed") invariants.handOffFailed(process, handOff);
    world.noteEvent(process, event);
  };
  const options = { stores: process.stores, leaseMs: setup.leaseMs, onEvent };
  const result = await process.library.runCallbackJob(completion, work, options).catch(() => undefined);
  const outcome = result?.outcome ?? "rejected";
  world.noteEvent(process, { code: `job: ${outcome}`, deliveryId: sent.id });
  invariants.jobEnded(process, sent.run, { outcome, started });
  return outcome !== "rejected";
}

/** A worker that takes no claim: it does the work, and then reports. Greatwait's guide passes no stores. */
async function workThenReport(world, process, { sent, completion, handOff }) {
  let status = "succeeded";
  try {
    await doWork(world, process, { sent, reference: completion, handOff });
  } catch {
    status = "failed";
  }
  const options = world.setup.worker === "reports with stores" ? { stores: process.stores } : {};
  await process.library
    .reportCallbackCompletion(completion, status, options)
    .catch((error) => world.noteEvent(process, error));
  return true;
}
