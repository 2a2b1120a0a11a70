import type { OccurrenceStore } from "../../claims/stores.js";
import { type Checks, expectEqual } from "./probe.js";

/** What the occurrence store must do, besides `CLAIM_CHECKS`. */
export const RUN_CHECKS: Checks<OccurrenceStore> = {
  async "the automatic run and redeliveries do not imply each other"(probe) {
    await probe.claimAndFinish({ redeliveryAttempt: 2 });
    await probe.claimAndFinish();
    await probe.expectClaim("finished", { redeliveryAttempt: 2 });
    await probe.claimAndFinish({ redeliveryAttempt: 3 });
    await probe.expectClaim("finished");
  },

  async "an occurrence has one lease, whatever the trigger"(probe) {
    await probe.expectClaim("claimed", { redeliveryAttempt: 2 });
    await probe.expectClaim("busy");
    await probe.expectClaim("busy", { redeliveryAttempt: 3 });
  },

  async "the redelivery mark compares as a number"(probe) {
    for (const redeliveryAttempt of [9, 10, 2 ** 32, Number.MAX_SAFE_INTEGER - 1, Number.MAX_SAFE_INTEGER]) {
      await probe.claimAndFinish({ redeliveryAttempt });
      await probe.expectClaim("finished", { redeliveryAttempt });
      await probe.expectClaim("finished", { redeliveryAttempt: 2 });
    }
  },

  async "the redelivery mark never goes down"(probe) {
    await probe.store.finish(probe.newClaim({ redeliveryAttempt: 5 }));
    await probe.store.finish(probe.newClaim({ redeliveryAttempt: 3 }));
    await probe.expectClaim("finished", { redeliveryAttempt: 5 });
    await probe.expectClaim("claimed", { redeliveryAttempt: 6 });
  },

  async "simultaneous finishes are all kept"(probe) {
    const claims = [4, 9, 0, 2, 1].map((redeliveryAttempt) => probe.newClaim({ redeliveryAttempt }));
    await Promise.all(claims.map((claim) => probe.store.finish(claim)));
    await probe.expectClaim("finished");
    await probe.expectClaim("finished", { redeliveryAttempt: 9 });
  },

  async "a redelivery with a shorter retention leaves the automatic run's alone"(probe) {
    const { shortMs } = probe;
    await probe.claimAndFinish({ leaseMs: shortMs });
    await probe.claimAndFinish({ redeliveryAttempt: 2, leaseMs: shortMs, retainMs: shortMs });
    await probe.waitOutShort();
    await probe.expectClaim("finished");
  },

  async "a failed redelivery leaves earlier finishes and their retention alone"(probe) {
    await probe.claimAndFinish();
    await probe.claimAndFinish({ redeliveryAttempt: 2 });

    const short = { redeliveryAttempt: 3, leaseMs: probe.shortMs, retainMs: probe.shortMs };
    const failed = await probe.expectClaim("claimed", short);
    await probe.store.renew(failed);
    await probe.store.release(failed);
    await probe.expectClaim("claimed", short);
    await probe.waitOutShort();

    await probe.expectClaim("finished");
    await probe.expectClaim("finished", { redeliveryAttempt: 2 });
  },

  async "a finish clears only its owner's lease"(probe) {
    const lost = await probe.loseLease();
    await probe.store.finish(lost);
    await probe.expectClaim("busy", { redeliveryAttempt: 2 });
  },

  async "under strictOnceOnly any finished run counts"(probe) {
    const strict = { strictOnceOnly: true };
    await probe.claimAndFinish(strict);
    await probe.expectClaim("finished", { ...strict, redeliveryAttempt: 2 });

    const other = { ...strict, id: `${probe.id}-other` };
    await probe.claimAndFinish({ ...other, redeliveryAttempt: 2 });
    await probe.expectClaim("finished", other);
    await probe.expectClaim("finished", { ...other, redeliveryAttempt: 3 });
  },

  async "retention may be Infinity"(probe) {
    await probe.claimAndFinish({ retainMs: Infinity, leaseMs: probe.shortMs });
    await probe.waitOutShort();
    await probe.expectClaim("finished");
  },

  async "a renewal extends the lease"(probe) {
    const { owner } = await probe.expectClaim("claimed", { leaseMs: probe.shortMs });
    expectEqual(await probe.store.renew(probe.newClaim({ owner })), true, "renew");
    await probe.waitOutShort();
    await probe.expectClaim("busy");
  },

  async "only the owner can renew"(probe) {
    expectEqual(await probe.store.renew(probe.newClaim()), false, "renew with no claim");
    const lost = await probe.loseLease();
    expectEqual(await probe.store.renew(lost), false, "renew after a takeover");
  },

  async "a renewal cannot revive a settled claim"(probe) {
    const released = await probe.expectClaim("claimed");
    await probe.store.release(released);
    expectEqual(await probe.store.renew(released), false, "renew after release");

    const finished = await probe.claimAndFinish();
    expectEqual(await probe.store.renew(finished), false, "renew after finish");

    const unclaimed = probe.newClaim({ id: `${probe.id}-other` });
    await probe.store.finish(unclaimed);
    expectEqual(await probe.store.renew(unclaimed), false, "renew after a finish with no claim");
  },
};
