import type { ClaimResult, ReplayStore, RunClaim } from "../../claims/stores.js";
import { randomId } from "../sender/sign.js";

/** A lease or retention that outlasts every check. */
export const LONG_MS = 600_000;

/** How checks let a lease or a retention end. */
export interface Timing {
  shortMs: number;
  wait(ms: number): unknown;
}

/** Checks by name. Each throws if the store breaks the rule in its name. */
export type Checks<Store extends ReplayStore<RunClaim>> = Record<
  string,
  (probe: Probe<Store>) => Promise<void>
>;

/** Fails the check unless the two are the same. */
export function expectEqual(actual: unknown, expected: unknown, what: string): void {
  if (actual === expected) return;
  throw new Error(`${what} was ${JSON.stringify(actual)}, not ${JSON.stringify(expected)}`);
}

/** One check's way into a store, with an id of its own. */
export class Probe<Store extends ReplayStore<RunClaim>> {
  readonly id = randomId("check");
  readonly store: Store;
  /** A lease or retention that `waitOutShort` ends. */
  readonly shortMs: number;
  readonly #wait: Timing["wait"];

  constructor(store: Store, { shortMs, wait }: Timing) {
    this.store = store;
    this.shortMs = shortMs;
    this.#wait = wait;
  }

  /** A claim on the check's id, by a new owner, with a long lease and retention. It is not sent. */
  newClaim(fields?: Partial<RunClaim>): RunClaim {
    return {
      id: this.id,
      owner: crypto.randomUUID(),
      leaseMs: LONG_MS,
      retainMs: LONG_MS,
      redeliveryAttempt: 0,
      strictOnceOnly: false,
      ...fields,
    };
  }

  /** Sends a new claim, and fails the check unless the store answers `expected`. Gives the claim. */
  async expectClaim(expected: ClaimResult, fields?: Partial<RunClaim>): Promise<RunClaim> {
    const claim = this.newClaim(fields);
    expectEqual(await this.store.claim(claim), expected, "the answer to a claim");
    return claim;
  }

  /** Takes a new claim and finishes it. Gives the claim. */
  async claimAndFinish(fields?: Partial<RunClaim>): Promise<RunClaim> {
    const claim = await this.expectClaim("claimed", fields);
    await this.store.finish(claim);
    return claim;
  }

  /** Lets one owner's lease end and another owner take over. Gives the first owner's claim. */
  async loseLease(): Promise<RunClaim> {
    const lost = await this.expectClaim("claimed", { leaseMs: this.shortMs });
    await this.waitOutShort();
    await this.expectClaim("claimed");
    return lost;
  }

  /** Waits until everything that was given `shortMs` has ended. */
  async waitOutShort(): Promise<void> {
    await this.#wait(Math.ceil(this.shortMs * 1.25));
  }
}
