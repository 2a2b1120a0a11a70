import type { ClaimResult, OccurrenceStore, ReplayStore, RunClaim } from "../../claims/stores.js";

/** What a check works with. Each check gets an id of its own. */
export interface CheckContext<Store> {
  store: Store;
  /** A claim on the check's id, by a new owner, with a long lease and retention. */
  next(fields?: Partial<RunClaim>): RunClaim;
  /** Makes such a claim, and fails the check unless the store gives `expected`. */
  expectClaim(expected: ClaimResult, fields?: Partial<RunClaim>): Promise<RunClaim>;
  expect(actual: unknown, expected: unknown, what: string): void;
  /** A lease or retention that `outlast` waits out. */
  shortMs: number;
  outlast(): Promise<unknown>;
}

type Checks<Store> = Record<string, (context: CheckContext<Store>) => Promise<unknown>>;
type AnyStore = ReplayStore<RunClaim>;

const RACERS = 16;

async function race({ store, next, expect }: CheckContext<AnyStore>): Promise<void> {
  const results = await Promise.all(Array.from({ length: RACERS }, () => store.claim(next())));
  expect(results.filter((result) => result === "claimed").length, 1, "the number of winners");
  expect(results.filter((result) => result === "busy").length, RACERS - 1, 'the number told "busy"');
}

/** Lets one owner's lease end and another take over. Gives the first owner's claim. */
async function takeOver({ expectClaim, shortMs, outlast }: CheckContext<AnyStore>): Promise<RunClaim> {
  const lost = await expectClaim("claimed", { leaseMs: shortMs });
  await outlast();
  await expectClaim("claimed");
  return lost;
}

/** Claims and finishes. */
async function complete({ store, expectClaim }: CheckContext<AnyStore>, fields?: Partial<RunClaim>) {
  const claim = await expectClaim("claimed", fields);
  await store.finish(claim);
  return claim;
}

/** What both stores must do. */
export const CLAIM_CHECKS: Checks<AnyStore> = {
  "one of many simultaneous claims wins": race,

  async "one of many simultaneous claims takes over an ended lease"(context) {
    await context.expectClaim("claimed", { leaseMs: context.shortMs });
    await context.outlast();
    await race(context);
  },

  async "a release frees the claim"({ store, expectClaim }) {
    await store.release(await expectClaim("claimed"));
    await expectClaim("claimed");
  },

  async "only the owner can release"({ store, next, expectClaim }) {
    await expectClaim("claimed");
    await store.release(next());
    await expectClaim("busy");
  },

  async "a past owner cannot release its successor's lease"(context) {
    await context.store.release(await takeOver(context));
    await context.expectClaim("busy");
  },

  async "a finish outlives its lease"(context) {
    await complete(context, { leaseMs: context.shortMs });
    await context.outlast();
    await context.expectClaim("finished");
  },

  async "a finish is recorded after a lost lease, and comes before busy"(context) {
    await context.store.finish(await takeOver(context));
    await context.expectClaim("finished");
  },

  async "a finish is recorded when the claim is gone"({ store, next, expectClaim }) {
    await store.finish(next());
    await expectClaim("finished");
  },

  async "a release never erases a finish"({ store, next, expectClaim }) {
    const holder = await expectClaim("claimed");
    await store.finish(next());
    await store.release(holder);
    await expectClaim("finished");
    await store.finish(holder);
    await store.release(holder);
    await expectClaim("finished");
  },

  async "a finish never shortens retention"(context) {
    const { store, next, expectClaim, shortMs, outlast } = context;
    await complete(context, { leaseMs: shortMs });
    await store.finish(next({ leaseMs: shortMs, retainMs: shortMs }));
    await outlast();
    await expectClaim("finished");
  },

  async "a record never expires under a live lease"({ expectClaim, shortMs, outlast }) {
    await expectClaim("claimed", { retainMs: shortMs });
    await outlast();
    await expectClaim("busy");
  },

  async "ids are compared exactly, letter case included"(context) {
    const { id } = context.next();
    const variants = [
      "a",
      "A",
      "_",
      "%",
      "á",
      "'; --",
      '"\\{,}',
      "🎉",
      `${"x".repeat(300)}1`,
      `${"x".repeat(300)}2`,
    ];
    for (const variant of variants) await complete(context, { id: `${id}:${variant}` });
    for (const variant of variants) await context.expectClaim("finished", { id: `${id}:${variant}` });
  },
};

/** What the occurrence store must do besides. */
export const RUN_CHECKS: Checks<OccurrenceStore> = {
  async "the automatic run and redeliveries do not imply each other"(context) {
    await complete(context, { redeliveryAttempt: 2 });
    await complete(context);
    await context.expectClaim("finished", { redeliveryAttempt: 2 });
    await complete(context, { redeliveryAttempt: 3 });
    await context.expectClaim("finished");
  },

  async "an occurrence has one lease, whatever the trigger"({ expectClaim }) {
    await expectClaim("claimed", { redeliveryAttempt: 2 });
    await expectClaim("busy");
    await expectClaim("busy", { redeliveryAttempt: 3 });
  },

  async "the redelivery mark compares as a number"(context) {
    for (const attempt of [9, 10, 2 ** 32, Number.MAX_SAFE_INTEGER - 1, Number.MAX_SAFE_INTEGER]) {
      await complete(context, { redeliveryAttempt: attempt });
      await context.expectClaim("finished", { redeliveryAttempt: attempt });
      await context.expectClaim("finished", { redeliveryAttempt: 2 });
    }
  },

  async "the redelivery mark never goes down"({ store, next, expectClaim }) {
    await store.finish(next({ redeliveryAttempt: 5 }));
    await store.finish(next({ redeliveryAttempt: 3 }));
    await expectClaim("finished", { redeliveryAttempt: 5 });
    await expectClaim("claimed", { redeliveryAttempt: 6 });
  },

  async "simultaneous finishes are all kept"({ store, next, expectClaim }) {
    await Promise.all([4, 9, 0, 2, 1].map((redeliveryAttempt) => store.finish(next({ redeliveryAttempt }))));
    await expectClaim("finished");
    await expectClaim("finished", { redeliveryAttempt: 9 });
  },

  async "a failed redelivery leaves earlier finishes and their retention alone"(context) {
    const { store, expectClaim, shortMs, outlast } = context;
    await complete(context);
    await complete(context, { redeliveryAttempt: 2 });
    const short = { redeliveryAttempt: 3, leaseMs: shortMs, retainMs: shortMs };
    const failed = await expectClaim("claimed", short);
    await store.renew(failed);
    await store.release(failed);
    await expectClaim("claimed", short);
    await outlast();
    await expectClaim("finished");
    await expectClaim("finished", { redeliveryAttempt: 2 });
  },

  async "a finish clears only its owner's lease"(context) {
    await context.store.finish(await takeOver(context));
    await context.expectClaim("busy", { redeliveryAttempt: 2 });
  },

  async "under strictOnceOnly any finished run counts"(context) {
    const other = `${context.next().id}-other`;
    await complete(context, { strictOnceOnly: true });
    await context.expectClaim("finished", { strictOnceOnly: true, redeliveryAttempt: 2 });
    await complete(context, { id: other, strictOnceOnly: true, redeliveryAttempt: 2 });
    await context.expectClaim("finished", { id: other, strictOnceOnly: true });
    await context.expectClaim("finished", { id: other, strictOnceOnly: true, redeliveryAttempt: 3 });
  },

  async "retention may be Infinity"(context) {
    await complete(context, { retainMs: Infinity, leaseMs: context.shortMs });
    await context.outlast();
    await context.expectClaim("finished");
  },

  async "a renewal extends the lease"({ store, next, expectClaim, expect, shortMs, outlast }) {
    const { owner } = await expectClaim("claimed", { leaseMs: shortMs });
    expect(await store.renew(next({ owner })), true, "renew");
    await outlast();
    await expectClaim("busy");
  },

  async "only the owner can renew"(context) {
    const { store, next, expect } = context;
    expect(await store.renew(next()), false, "renew with no claim");
    expect(await store.renew(await takeOver(context)), false, "renew after a takeover");
  },

  async "a renewal cannot revive a settled claim"(context) {
    const { store, next, expectClaim, expect } = context;
    const released = await expectClaim("claimed");
    await store.release(released);
    expect(await store.renew(released), false, "renew after release");
    expect(await store.renew(await complete(context)), false, "renew after finish");
    const unclaimed = next({ id: `${released.id}-other` });
    await store.finish(unclaimed);
    expect(await store.renew(unclaimed), false, "renew after a finish with no claim");
  },
};
