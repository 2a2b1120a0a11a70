// The user's code: a receiver and its handler.
import { NEW_KEY, OLD_KEY } from "./greatwait.js";
import { handOff } from "./queue.js";
import { doWork } from "./work.js";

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
  const task = { sent, reference: delivery, lease: delivery, owner: delivery.completion.claims.owner };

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
