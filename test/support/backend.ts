import { vi } from "vitest";
import { isFinished, unlessExpired } from "../../src/claims/record.js";
import { backendOf } from "../../src/claims/shipped.js";
import { createInMemoryCallbackStores } from "../../src/index.js";
import { storesOn } from "../../src/stores/shared/stores.js";
import { commitCall, runAlreadyFinished } from "../../src/stores/shared/transaction.js";
import { crash } from "./receiver.js";

/**
 * A database in memory. Each `connect()` gives the stores of another process, whose calls are spies and
 * fail while `database.away` is set.
 */
export function createDatabase() {
  const memory = backendOf(createInMemoryCallbackStores());
  const database = { away: false, connect };
  const reaching = (method) =>
    vi.fn(async (argument) => (database.away ? crash() : memory[method](argument)));

  function connect() {
    const backend = {
      pairs: true,
      apply: reaching("apply"),
      read: reaching("read"),
      heldRuns: reaching("heldRuns"),
    };
    /** Records a run in a transaction, and gives the function that commits it. Not calling that rolls back. */
    function finishInTransaction(run) {
      const call = commitCall(run, backend);
      const { records, now } = memory.read([call.id]);
      if (isFinished(unlessExpired(records[0], now), call)) throw runAlreadyFinished();
      return () => void memory.apply(call);
    }
    const operations = () => backend.apply.mock.calls.map(([call]) => call.operation);
    return { ...storesOn(backend), backend, finishInTransaction, operations };
  }
  return database;
}
