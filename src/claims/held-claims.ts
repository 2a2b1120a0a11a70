import { REPLAY_WINDOW_MS } from "../protocol/timestamp.js";
import { CallbackError } from "../support/errors.js";
import { ignore, type WaitOptions, waitUpTo } from "../support/time.js";
import { type Call, callFor, type Operation, type Reply } from "./backend.js";
import { type InBackground, insist } from "./insist.js";
import type { Ledger } from "./ledger.js";
import type { RunClaim } from "./stores.js";

/** The claim on a run and, if `deliveryId` is given, on its delivery too. */
export function runClaimCall(run: RunClaim, deliveryId?: string): Call {
  const call = callFor("claim", "run", run);
  if (deliveryId !== undefined) call.deliveryId = `delivery:${deliveryId}`;
  return call;
}

/** The claim on a delivery alone. It needs no renewal, as it outlasts the delivery's freshness. */
export const deliveryClaimCall = (id: string, owner: string): Call =>
  callFor("claim", "delivery", { id, owner, leaseMs: REPLAY_WINDOW_MS, retainMs: REPLAY_WINDOW_MS });

/** What came of asking for claims. */
export type Taken = Reply | { answer: "failed"; error: unknown };

const failed = (why: string): Taken => ({
  answer: "failed",
  error: new CallbackError("store_unavailable", why),
});

/** One owner's claims, from taking them to finishing or releasing them, on a store that may fail or stall. */
export class Claims {
  readonly ledger: Ledger;
  readonly call: Call;
  readonly inBackground: InBackground;
  /** When the claim was sent, on `performance.now()`. Its lease counts from then. */
  sentAt = 0;

  constructor(ledger: Ledger, call: Call, inBackground: InBackground = ignore) {
    this.ledger = ledger;
    this.call = call;
    this.inBackground = inBackground;
  }

  /** Asks for the claims. Unless the answer is "claimed", none is held. */
  async take(): Promise<Taken> {
    const { unrecorded, timeoutMs } = this.ledger;
    const knownHere = this.#refusalFromHere();
    if (knownHere) return knownHere;
    if (unrecorded.isFull) return failed("Too much finished work is waiting to be recorded.");

    let taken: Taken;
    try {
      this.sentAt = performance.now();
      taken = await this.ledger.send(this.call);
      if (taken.answer !== "claimed") return taken;
      // A run here may have lost its lease, or finished, while this claim was on its way.
      const refusal = this.#refusalFromHere();
      if (refusal) taken = refusal;
      else if (performance.now() - this.sentAt < this.call.leaseMs) return taken;
      else taken = failed("The claim's reply took longer than leaseMs.");
    } catch (error) {
      taken = { answer: "failed", error };
    }

    // Even a claim that failed may have landed. The store gets only a moment, or a 503 would take twice as long.
    const undo = async () => this.ledger.send(this.#callTo("release"));
    await waitUpTo(timeoutMs / 50, undo());
    return taken;
  }

  /** Claims the run again after its lease has ended, and gives whether it was free. Rejects if the store fails. */
  async retake(): Promise<boolean> {
    const { answer } = await this.ledger.send({ ...this.call, deliveryId: undefined }, { background: true });
    return answer === "claimed";
  }

  /** Extends the run's lease, and gives whether it is still this owner's. Rejects if the store fails. */
  async renew(leaseMs: number, options?: WaitOptions): Promise<boolean> {
    const call = { ...this.#callTo("renew"), leaseMs: Math.ceil(leaseMs), deliveryId: undefined };
    const { answer } = await this.ledger.send(call, options);
    return answer === "renewed";
  }

  /** Tells the user that a renewal failed. */
  renewalFailed(error: unknown): void {
    this.ledger.fault(this.#callTo("renew"), error);
  }

  /**
   * Records the finish, and gives whether the store has it yet. It never gives up and never releases, as
   * either would invite a second run. Until `onRecorded` is called, this process refuses duplicates itself.
   */
  finish(onRecorded: () => void = ignore): Promise<boolean> {
    const call = this.#callTo("finish");
    this.ledger.unrecorded.add(call);
    return insist(this.ledger, call, this.inBackground, () => {
      this.ledger.unrecorded.remove(call);
      onRecorded();
    });
  }

  /** Gives the claims up, so that a retry can run. Never rejects: a lease ends by itself. */
  async release(): Promise<void> {
    const call = this.#callTo("release");
    try {
      await this.ledger.send(call);
    } catch (error) {
      this.ledger.fault(call, error);
    }
  }

  /** What the store would say to this claim, if it knew what this process does. */
  #refusalFromHere(): Reply | undefined {
    const { unrecorded } = this.ledger;
    if (unrecorded.covers(this.call)) return { answer: "finished" };
    return unrecorded.runsWithoutLease(this.call) ? { answer: "busy" } : undefined;
  }

  #callTo(operation: Operation): Call {
    return { ...this.call, operation };
  }
}
