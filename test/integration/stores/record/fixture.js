// The record store, MongoDB and DynamoDB each have a fixture of version 1 that holds the same records.
import { expect } from "vitest";
import { claimOn } from "../harness.js";

/** Fails unless the stores show those records. `commits` is false where there are no transactions. */
export async function expectFixtureToOpen(stores, { commits = true } = {}) {
  const claim = (id, fields) => stores.occurrences.claim(claimOn(id, fields));
  expect(await stores.inspect("occ_held")).toMatchObject({
    state: "running",
    lease: { holder: "web-1:41", since: new Date(1767500000000), until: new Date(4102444800000) },
  });
  if (stores.running) expect(await stores.running()).toMatchObject([{ occurrenceId: "occ_held" }]);
  expect(await stores.inspect("occ_doubted")).toMatchObject({ state: "in_doubt" });
  expect(await stores.replay.claim(claimOn("dlv_finished"))).toBe("finished");
  expect(await claim("occ_held")).toBe("busy");
  expect(await claim("occ_finished")).toBe("finished");
  expect(await claim("acme:occ_redelivered", { redeliveryAttempt: 3 })).toBe("finished");
  expect(await claim("acme:occ_redelivered", { redeliveryAttempt: 4 })).toBe("claimed");
  expect(await claim("occ_expired")).toBe("claimed");
  if (commits) expect(await claim("occ_committed")).toBe("finished");
}
