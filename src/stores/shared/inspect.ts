import { type Backend, claimIdOf } from "../../claims/backend.js";
import { checkNamespace, claimId, doubtId, type Holder, holderOf, splitClaimId } from "../../claims/ids.js";
import { unlessExpired } from "../../claims/record.js";
import { readOccurrenceId } from "../../protocol/headers.js";
import { checkNumbers } from "../../support/options.js";

/** A live lease on a run. */
export interface CallbackLease extends Holder {
  /** When it ends unless it is renewed, on the store's clock. */
  until: Date;
}

/** What the stores know of an occurrence. */
export interface CallbackInspection {
  /** The first of these that applies. `unknown` covers "never came", "failed" and "forgotten". */
  state: "running" | "in_doubt" | "finished" | "unknown";
  automaticFinished: boolean;
  /** The highest finished redelivery attempt, or 0. */
  redeliveryFinished: number;
  /** Only while it is running. */
  lease?: CallbackLease;
}

/** A run that is held now. */
export interface CallbackRunning {
  occurrenceId: string;
  namespace: string | undefined;
  lease: CallbackLease;
}

const leaseOf = (owner: string, until: number): CallbackLease => ({
  ...holderOf(owner),
  until: new Date(until),
});

/** Reads one occurrence's records, and says what they mean. */
export async function inspect(
  backend: Backend,
  occurrenceId: string,
  namespace: string | undefined,
): Promise<CallbackInspection> {
  checkNamespace(namespace);
  const id = `run:${claimId(namespace, readOccurrenceId(occurrenceId))}`;
  const { now, records } = await backend.read([id, doubtId(id)]);
  const { automaticFinished, redeliveryFinished, owner, leaseUntil } = unlessExpired(records[0], now);
  const facts = { automaticFinished, redeliveryFinished };

  if (owner && leaseUntil > now) {
    return { state: "running", ...facts, lease: leaseOf(owner, leaseUntil) };
  }
  // A mark that outlives a recorded finish leaves nothing in doubt.
  if (automaticFinished || redeliveryFinished > 0) return { state: "finished", ...facts };
  return { state: unlessExpired(records[1], now).leaseUntil > now ? "in_doubt" : "unknown", ...facts };
}

/** Lists held runs, oldest first. */
export async function running(backend: Required<Backend>, limit = 100): Promise<CallbackRunning[]> {
  checkNumbers({ limit }, 10_000);
  const runs = (await backend.heldRuns(limit)).map(({ id, owner, leaseUntil }) => {
    const { namespace, id: occurrenceId } = splitClaimId(claimIdOf(id));
    return { occurrenceId, namespace, lease: leaseOf(owner, leaseUntil) };
  });
  return runs.sort((a, b) => a.lease.since.getTime() - b.lease.since.getTime()).slice(0, limit);
}
