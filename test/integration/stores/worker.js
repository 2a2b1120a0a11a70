// A receiver process for the race, crash and chaos tests. Its one argument is its settings, as JSON.
import { appendFileSync, writeSync } from "node:fs";
import { createServer } from "node:http";
import { setTimeout as sleep } from "node:timers/promises";
import * as current from "../../../dist/index.js";
import { checkCallbackStores } from "../../../dist/testing.js";
import { openStores } from "./backends.js";
import { load, openReleasedStores } from "./release.js";

const { spec, key, log, leaseMs, storeTimeoutMs, transactional, holdMs, fault, release } = JSON.parse(
  process.argv[2],
);
const { createCallbackReceiver, createNodeCallbackMiddleware } = release
  ? await load(release, "index")
  : current;
const { stores, commit } = release ? await openReleasedStores(release, spec) : await openStores(spec);

function suffer(moment) {
  if (fault === `die ${moment}`) process.kill(process.pid, "SIGKILL");
  if (fault === `freeze ${moment}`) {
    writeSync(1, "freezing\n");
    process.kill(process.pid, "SIGSTOP");
  }
}

async function handler(delivery) {
  const run = { id: delivery.occurrenceId, pid: process.pid, startedAt: Date.now() };
  suffer("before the work");
  // Leaves the other workers a moment in which to race.
  await sleep(1);
  if (transactional) await commit(delivery, run.id, holdMs && (() => sleep(holdMs)));
  else appendFileSync(log, `${JSON.stringify(run)}\n`);
  suffer("after the work");
}

const receive = createCallbackReceiver({
  ...stores,
  resolveKey: () => key.secret,
  leaseMs,
  storeTimeoutMs,
  handler,
});
const middleware = createNodeCallbackMiddleware(receive);
const server = createServer(async (request, response) => {
  if (request.url !== "/conformance") return middleware(request, response);
  response.end(await checkCallbackStores(stores, { leaseMs: 2000 }).then(() => "passed", String));
});
server.listen(0, "127.0.0.1", () => process.send(server.address().port));
process.on("disconnect", () => process.exit());
