import type { CallbackStores, ReplayStore, RunClaim } from "../../claims/stores.js";
import { CallbackError } from "../../support/errors.js";
import { checkFunctions, checkNumbers, checkStore } from "../../support/options.js";
import { type MaybePromise, sleep, withTimeout } from "../../support/time.js";
import { messageOf } from "../../support/values.js";
import { CLAIM_CHECKS } from "./claim-checks.js";
import { LONG_MS, Probe, type Timing } from "./probe.js";
import { RUN_CHECKS } from "./run-checks.js";

/** Options of `checkCallbackStores`. */
export interface CheckCallbackStoresOptions {
  /** The short lease that checks wait out. Raise it for a slow store, or one that counts in seconds. Default 1,000. */
  leaseMs?: number | undefined;
  /** Moves the stores' own clock on, where a test controls it. Checks then run one at a time, with no waiting. */
  advanceClock?: ((ms: number) => unknown) | undefined;
}

interface Check {
  name: string;
  run(): Promise<void>;
}

const CHECK_TIMEOUT_MS = 60_000;

/** A replay store gets only the fields of a `Claim`, as it does from a receiver. */
function withPlainClaims(store: ReplayStore): ReplayStore<RunClaim> {
  const plain = ({ id, owner, leaseMs, retainMs }: RunClaim) => ({ id, owner, leaseMs, retainMs });
  return {
    claim: (claim) => store.claim(plain(claim)),
    finish: (claim) => store.finish(plain(claim)),
    release: (claim) => store.release(plain(claim)),
  };
}

function checksOf({ occurrences, replay }: CallbackStores, timing: Timing): Check[] {
  const probeRuns = () => new Probe(occurrences, timing);
  const probeDeliveries = () => new Probe(withPlainClaims(replay), timing);
  return [
    ...Object.entries(CLAIM_CHECKS).map(([name, check]) => ({
      name: `replay: ${name}`,
      run: () => check(probeDeliveries()),
    })),
    ...Object.entries({ ...CLAIM_CHECKS, ...RUN_CHECKS }).map(([name, check]) => ({
      name: `occurrences: ${name}`,
      run: () => check(probeRuns()),
    })),
    {
      name: "both: a delivery and an occurrence may have the same id",
      async run() {
        const { id } = await probeDeliveries().expectClaim("claimed");
        await probeRuns().expectClaim("claimed", { id });
      },
    },
  ];
}

/**
 * Tests a pair of stores against the claim rules, under any test runner or none. It resolves with the names
 * of the checks, or rejects with `store_check_failed` and a line for each one that failed. Its records have
 * random ids that start with `check_`; one of them never expires.
 *
 * @example
 * test("my stores", () => checkCallbackStores(createMyStores(client)));
 */
export async function checkCallbackStores(
  stores: CallbackStores | (() => MaybePromise<CallbackStores>),
  { leaseMs = 1000, advanceClock }: CheckCallbackStoresOptions = {},
): Promise<string[]> {
  const opened = typeof stores === "function" ? await stores() : stores;
  checkStore(opened?.occurrences, "occurrences", "renew");
  checkStore(opened.replay, "replay");
  checkNumbers({ leaseMs }, LONG_MS / 10);
  const wait = advanceClock ?? sleep;
  checkFunctions({ advanceClock: wait });

  const checks = checksOf(opened, { shortMs: leaseMs, wait });
  const failures: string[] = [];
  async function attempt({ name, run }: Check): Promise<void> {
    try {
      await withTimeout(CHECK_TIMEOUT_MS + leaseMs * 2, run());
    } catch (error) {
      failures.push(`- ${name}: ${messageOf(error)}`);
    }
  }
  // Checks can share a real wait, but one that moved the clock would end the others' leases.
  if (advanceClock) for (const check of checks) await attempt(check);
  else await Promise.all(checks.map(attempt));

  if (failures.length === 0) return checks.map(({ name }) => name);
  const summary = `The stores failed ${failures.length} of ${checks.length} checks:`;
  throw new CallbackError("store_check_failed", [summary, ...failures.sort()].join("\n"));
}
