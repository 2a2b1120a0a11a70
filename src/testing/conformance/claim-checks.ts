import type { ClaimResult, ReplayStore, RunClaim } from "../../claims/stores.js";
import { type Checks, expectEqual, type Probe } from "./probe.js";

const RACERS = 16;
const LONG_TEXT = "x".repeat(300);
const LOOK_ALIKES = ["a", "A", "_", "%", "á", "'; --", '"\\{,}', "🎉", `${LONG_TEXT}1`, `${LONG_TEXT}2`];

async function expectOneWinner(probe: Probe<ReplayStore<RunClaim>>): Promise<void> {
  const answers = await Promise.all(
    Array.from({ length: RACERS }, () => probe.store.claim(probe.newClaim())),
  );
  const count = (wanted: ClaimResult) => answers.filter((answer) => answer === wanted).length;
  expectEqual(count("claimed"), 1, "the number of winners");
  expectEqual(count("busy"), RACERS - 1, 'the number told "busy"');
}

/** What both stores must do. */
export const CLAIM_CHECKS: Checks<ReplayStore<RunClaim>> = {
  "one of many simultaneous claims wins": expectOneWinner,

  async "one of many simultaneous claims takes over an ended lease"(probe) {
    await probe.expectClaim("claimed", { leaseMs: probe.shortMs });
    await probe.waitOutShort();
    await expectOneWinner(probe);
  },

  async "a release frees the claim"(probe) {
    const claim = await probe.expectClaim("claimed");
    await probe.store.release(claim);
    await probe.expectClaim("claimed");
  },

  async "only the owner can release"(probe) {
    await probe.expectClaim("claimed");
    await probe.store.release(probe.newClaim());
    await probe.expectClaim("busy");
  },

  async "a past owner cannot release its successor's lease"(probe) {
    const lost = await probe.loseLease();
    await probe.store.release(lost);
    await probe.expectClaim("busy");
  },

  async "a finish outlives its lease"(probe) {
    await probe.claimAndFinish({ leaseMs: probe.shortMs });
    await probe.waitOutShort();
    await probe.expectClaim("finished");
  },

  async "a finish is recorded after a lost lease, and comes before busy"(probe) {
    const lost = await probe.loseLease();
    await probe.store.finish(lost);
    await probe.expectClaim("finished");
  },

  async "a finish is recorded when the claim is gone"(probe) {
    await probe.store.finish(probe.newClaim());
    await probe.expectClaim("finished");
  },

  async "a release never erases a finish"(probe) {
    const holder = await probe.expectClaim("claimed");
    await probe.store.finish(probe.newClaim());
    await probe.store.release(holder);
    await probe.expectClaim("finished");

    await probe.store.finish(holder);
    await probe.store.release(holder);
    await probe.expectClaim("finished");
  },

  // This check and the next are one rule: a record is kept until the later of its finishes' retentions ends.
  async "a finish never shortens retention"(probe) {
    const { shortMs } = probe;
    await probe.claimAndFinish({ leaseMs: shortMs });
    await probe.store.finish(probe.newClaim({ leaseMs: shortMs, retainMs: shortMs }));
    await probe.waitOutShort();
    await probe.expectClaim("finished");
  },

  async "a second finish may lengthen retention"(probe) {
    const { shortMs } = probe;
    await probe.claimAndFinish({ leaseMs: shortMs, retainMs: shortMs });
    await probe.store.finish(probe.newClaim({ leaseMs: shortMs }));
    await probe.waitOutShort();
    await probe.expectClaim("finished");
  },

  async "a record never expires under a live lease"(probe) {
    await probe.expectClaim("claimed", { retainMs: probe.shortMs });
    await probe.waitOutShort();
    await probe.expectClaim("busy");
  },

  async "ids are compared exactly, letter case included"(probe) {
    const ids = LOOK_ALIKES.map((ending) => `${probe.id}:${ending}`);
    for (const id of ids) await probe.claimAndFinish({ id });
    for (const id of ids) await probe.expectClaim("finished", { id });
  },
};
