import type { HeldRun } from "../../claims/backend.js";
import { DOUBT_OWNER } from "../../claims/ids.js";
import type { Keyspace } from "./keyspace.js";

// About 5,000 keys of each primary.
const MAX_SCAN_STEPS = 10;

/** Release 0.1 kept no index, so its runs are looked for among the first keys that a scan gives. */
async function unindexedRunIds(keyspace: Keyspace): Promise<string[]> {
  const found: string[] = [];
  try {
    for await (const ids of keyspace.scan(MAX_SCAN_STEPS)) found.push(...ids);
  } catch {
    // Some hosts deny SCAN. The index still has every run that this release holds.
  }
  return found.filter((id) => id.startsWith("run:"));
}

/** Lists held runs in order of owner. The index and the scan only suggest ids: the records decide. */
export async function heldRuns(keyspace: Keyspace, limit: number): Promise<HeldRun[]> {
  const [indexed, unindexed] = await Promise.all([keyspace.list("held"), unindexedRunIds(keyspace)]);
  const ids = [...new Set([...indexed, ...unindexed])];
  const { now, records } = await keyspace.read(ids);

  const runs = ids.flatMap((id, at) => {
    const { owner, leaseUntil = 0 } = records[at] ?? {};
    return owner !== undefined && owner !== DOUBT_OWNER && leaseUntil > now
      ? [{ id, owner, leaseUntil }]
      : [];
  });
  return runs.sort((a, b) => (a.owner < b.owner ? -1 : 1)).slice(0, limit);
}
