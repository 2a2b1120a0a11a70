import { REPLAY_WINDOW_MS } from "../protocol/timestamp.js";
import { CallbackError } from "../support/errors.js";
import { ignore, type WaitOptions, waitUpTo } from "../support/time.js";
import { type Call, callFor, type Operation, type Reply } from "./backend.js";
import type { StoreAccess } from "./store-access.js";
import type { RunClaim } from "./stores.js";
import { type InBackground, writeUntilStored } from "./write-until-stored.js";

/** The claim on a run and, if its id is given, on the delivery too. */
export function runClaimCall(claim: RunClaim, deliveryClaimId?: string): Call {
  const call = callFor("claim", "run", claim);
  if (deliveryClaimId !== undefined) call.deliveryRecordId = `delivery:${deliveryClaimId}`;
  return call;
}

/** The claim on a delivery alone. It needs no renewal, as it outlasts the delivery's freshness. */
export const deliveryClaimCall = (id: string, owner: string): Call =>
  callFor("claim", "delivery", { id, owner, leaseMs: REPLAY_WINDOW_MS, retainMs: REPLAY_WINDOW_MS });

/** What came of asking for claims. */
export type ClaimVerdict = Reply | { answer: "failed"; error: unknown };

const failed = (why: string): ClaimVerdict => ({
  answer: "failed",
  error: new CallbackError("store_unavailable", why),
});

/** One owner's claims, from taking them to finishing or releasing them, on a store that may fail or stall. */
export class Claims {
  readonly access: StoreAccess;
  readonly call: Call;
  readonly inBackground: InBackground;
  /** When the claim was sent, on `performance.now()`. Its lease counts from then. */
  sentAt = 0;

  constructor(access: StoreAccess, call: Call, inBackground: InBackground = ignore) {
    this.access = access;
    this.call = call;
    this.inBackground = inBackground;
  }

  /** Asks for the claims. Unless the answer is "claimed", none is held. */
  async take(): Promise<ClaimVerdict> {
    const { unrecorded, timeoutMs } = this.access;
    const knownHere = this.#refusalFromHere();
    if (knownHere) return knownHere;
    if (unrecorded.isFull) return failed("Too much finished work is waiting to be recorded.");

    let verdict: ClaimVerdict;
    try {
      this.sentAt = performance.now();
      verdict = await this.access.send(this.call);
      if (verdict.answer !== "claimed") return verdict;
      // A run here may have lost its lease, or finished, while this claim was on its way.
      const refusal = this.#refusalFromHere();
      if (refusal) verdict = refusal;
      else if (performance.now() - this.sentAt < this.call.leaseMs) return verdict;
      else verdict = failed("The claim's reply took longer than leaseMs.");
    } catch (error) {
      verdict = { answer: "failed", error };
    }

    // A failed claim may have landed. Release it, but wait only briefly, or the 503 would take two timeouts.
    const undo = async () => this.access.send(this.#callTo("release"));
    await waitUpTo(timeoutMs / 50, undo());
    return verdict;
  }

  /** Claims the run again after its lease has ended, and gives whether it was free. Rejects if the store fails. */
  async retake(): Promise<boolean> {
    const { answer } = await this.access.send(
      { ...this.call, deliveryRecordId: undefined },
      { background: true },
    );
    return answer === "claimed";
  }

  /** Extends the run's lease, and gives whether it is still this owner's. Rejects if the store fails. */
  async renew(leaseMs: number, options?: WaitOptions): Promise<boolean> {
    const call = { ...this.#callTo("renew"), leaseMs: Math.ceil(leaseMs), deliveryRecordId: undefined };
    const { answer } = await this.access.send(call, options);
    return answer === "renewed";
  }

  /**
   * Records the finish. It never gives up and never releases, as
   * either would invite a second run. Until `onRecorded` is called, this process refuses duplicates itself.
   */
  finish(onRecorded: () => void = ignore): Promise<void> {
    const call = this.#callTo("finish");
    this.access.unrecorded.add(call);
    return writeUntilStored(this.access, call, this.inBackground, () => {
      this.access.unrecorded.remove(call);
      onRecorded();
    });
  }

  /** Gives the claims up, so that a retry can run. Never rejects: a lease ends by itself. */
  async release(): Promise<void> {
    try {
      await this.access.send(this.#callTo("release"));
    } catch (error) {
      this.access.fault("release", error);
    }
  }

  /** What the store would say to this claim, if it knew what this process does. */
  #refusalFromHere(): Reply | undefined {
    const { unrecorded } = this.access;
    if (unrecorded.covers(this.call)) return { answer: "finished" };
    return unrecorded.runsWithoutLease(this.call) ? { answer: "busy" } : undefined;
  }

  #callTo(operation: Operation): Call {
    return { ...this.call, operation };
  }
}
