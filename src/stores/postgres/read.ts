import type { HeldRun, Snapshot } from "../../claims/backend.js";
import { type ClaimRecord, unlessExpired, withFactsOf } from "../../claims/record.js";
import { CallbackError } from "../../support/errors.js";
import { fieldOf } from "../../support/values.js";
import { parseJson, unexpectedReply } from "../shared/replies.js";
import { type Driver, queryText } from "./client.js";
import { joinedTransaction } from "./errors.js";
import { textArray } from "./statements.js";
import type { Place } from "./tables.js";

/** A row of either table, as the `read` statement gives it. */
interface Row extends Omit<ClaimRecord, "owner"> {
  id: string;
  /** Whether a user's transaction wrote it. */
  committed: boolean;
  owner: string | null;
}

const hasTypes = (value: unknown, types: Record<string, string>): boolean =>
  Object.entries(types).every(([name, type]) => typeof fieldOf(value, name) === type);

const isRow = (row: unknown): row is Row =>
  (fieldOf(row, "owner") === null || hasTypes(row, { owner: "string" })) &&
  hasTypes(row, {
    id: "string",
    committed: "boolean",
    leaseUntil: "number",
    automaticFinished: "boolean",
    redeliveryFinished: "number",
    retainUntil: "number",
  });

const isHeldRun = (run: unknown): run is HeldRun =>
  hasTypes(run, { id: "string", owner: "string", leaseUntil: "number" });

function recordOf({
  automaticFinished,
  redeliveryFinished,
  retainUntil,
  owner,
  leaseUntil,
}: Row): ClaimRecord {
  return { automaticFinished, redeliveryFinished, retainUntil, owner: owner ?? undefined, leaseUntil };
}

/** Reads records, with the facts that transactions have committed for them. */
export async function readRecords(driver: Driver, place: Place, ids: string[]): Promise<Snapshot> {
  const reply = await queryText(driver, place.statements.read, [textArray(ids)]);
  if (reply === "joined") throw joinedTransaction();
  if (reply === "replica") {
    throw new CallbackError(
      "store_unavailable",
      "The stores' client reads from a replica. Give them the primary.",
    );
  }
  const snapshot = parseJson(reply);
  const now = fieldOf(snapshot, "now");
  const rows = fieldOf(snapshot, "rows");
  if (typeof now !== "number" || !Array.isArray(rows) || !rows.every(isRow)) {
    throw unexpectedReply(driver.name, snapshot);
  }

  const records = new Map<string, ClaimRecord>();
  for (const row of rows) if (!row.committed) records.set(row.id, recordOf(row));
  for (const row of rows) {
    if (!row.committed || row.retainUntil <= now) continue;
    records.set(row.id, withFactsOf(unlessExpired(records.get(row.id), now), recordOf(row)));
  }
  return { now, records: ids.map((id) => records.get(id)) };
}

/** Lists held runs in order of owner. */
export async function readHeldRuns(driver: Driver, place: Place, limit: number): Promise<HeldRun[]> {
  const runs = parseJson(await queryText(driver, place.statements.heldRuns, [`${limit}`]));
  if (!Array.isArray(runs) || !runs.every(isHeldRun)) throw unexpectedReply(driver.name, runs);
  return runs;
}
