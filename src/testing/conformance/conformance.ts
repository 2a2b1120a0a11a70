import type { CallbackStores, ReplayStore, RunClaim } from "../../claims/stores.js";
import { CallbackError } from "../../support/errors.js";
import { checkFunctions, checkNumbers, checkStore } from "../../support/options.js";
import { type MaybePromise, sleep, withTimeout } from "../../support/time.js";
import { randomId } from "../sender/sign.js";
import { type CheckContext, CLAIM_CHECKS, RUN_CHECKS } from "./store-checks.js";

/** Options of `checkCallbackStores`. */
export interface CheckCallbackStoresOptions {
  /** The short lease that checks wait out. Raise it for a slow store, or one that counts in seconds. Default 1,000. */
  leaseMs?: number | undefined;
  /** Moves the stores' own clock on, where a test controls it. Checks then run one at a time, with no waiting. */
  advanceClock?: ((ms: number) => unknown) | undefined;
}

const LONG_MS = 600_000;

/** A replay store gets only the fields of a `Claim`, as it does from a receiver. */
function withPlainClaims(store: ReplayStore): ReplayStore<RunClaim> {
  const plain = ({ id, owner, leaseMs, retainMs }: RunClaim) => ({ id, owner, leaseMs, retainMs });
  return {
    claim: (claim) => store.claim(plain(claim)),
    finish: (claim) => store.finish(plain(claim)),
    release: (claim) => store.release(plain(claim)),
  };
}

function contextFor<Store extends ReplayStore<RunClaim>>(
  store: Store,
  shortMs: number,
  wait: (ms: number) => unknown,
): CheckContext<Store> {
  const id = randomId("check");
  const next = (fields?: Partial<RunClaim>) => ({
    id,
    owner: crypto.randomUUID(),
    leaseMs: LONG_MS,
    retainMs: LONG_MS,
    redeliveryAttempt: 0,
    strictOnceOnly: false,
    ...fields,
  });
  const expect = (actual: unknown, expected: unknown, what: string) => {
    if (actual !== expected)
      throw new Error(`${what} was ${JSON.stringify(actual)}, not ${JSON.stringify(expected)}`);
  };
  async function expectClaim(expected: string, fields?: Partial<RunClaim>) {
    const claim = next(fields);
    expect(await store.claim(claim), expected, "the answer to a claim");
    return claim;
  }
  return { store, next, expect, expectClaim, shortMs, outlast: async () => wait(Math.ceil(shortMs * 1.25)) };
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
  const { occurrences, replay }: CallbackStores = Object(
    typeof stores === "function" ? await stores() : stores,
  );
  checkStore(occurrences, "occurrences", "renew");
  checkStore(replay, "replay");
  checkNumbers({ leaseMs }, LONG_MS / 10);
  const wait = advanceClock ?? sleep;
  checkFunctions({ advanceClock: wait });

  const runs = () => contextFor(occurrences, leaseMs, wait);
  const deliveries = () => contextFor(withPlainClaims(replay), leaseMs, wait);
  const checks = new Map<string, () => Promise<unknown>>();
  for (const [name, check] of Object.entries(CLAIM_CHECKS))
    checks.set(`replay: ${name}`, () => check(deliveries()));
  for (const [name, check] of Object.entries({ ...CLAIM_CHECKS, ...RUN_CHECKS })) {
    checks.set(`occurrences: ${name}`, () => check(runs()));
  }
  checks.set("both: a delivery and an occurrence may have the same id", async () => {
    const delivery = await deliveries().expectClaim("claimed");
    await runs().expectClaim("claimed", { id: delivery.id });
  });

  const failures: string[] = [];
  const running: Promise<unknown>[] = [];
  for (const [name, check] of checks) {
    const done = Promise.resolve(withTimeout(60_000 + leaseMs * 2, check())).catch((error) =>
      failures.push(`- ${name}: ${Object(error).message ?? error}`),
    );
    running.push(done);
    if (advanceClock) await done;
  }
  await Promise.all(running);
  if (failures.length === 0) return [...checks.keys()];
  const summary = `The stores failed ${failures.length} of ${checks.size} checks:`;
  throw new CallbackError("store_check_failed", [summary, ...failures.sort()].join("\n"));
}
