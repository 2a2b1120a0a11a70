// A receiver process for the race, crash and chaos tests. Its one argument is its settings, as JSON.
import { appendFileSync, writeSync } from "node:fs";
import { createServer } from "node:http";
import { setTimeout as sleep } from "node:timers/promises";
import { createCallbackReceiver, createNodeCallbackMiddleware } from "../../../dist/index.js";
import { checkCallbackStores } from "../../../dist/testing.js";
import { openStores } from "./backends.js";

const { spec, key, log, leaseMs, storeTimeoutMs, transactional, fault } = JSON.parse(process.argv[2]);
const { stores, commit } = await openStores(spec);

async function handler(delivery) {
  if (fault === "die before the work") process.kill(process.pid, "SIGKILL");
  if (fault === "freeze before the work") {
    writeSync(1, "freezing\n");
    process.kill(process.pid, "SIGSTOP");
  }
  // Leaves the other workers a moment in which to race.
  await sleep(1);
  if (transactional) await commit(delivery, delivery.occurrenceId);
  else appendFileSync(log, `${delivery.occurrenceId}\n`);
  if (fault === "die after the work") process.kill(process.pid, "SIGKILL");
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
  response.end(await checkCallbackStores(stores).then(() => "passed", String));
});
server.listen(0, "127.0.0.1", () => process.send(server.address().port));
process.on("disconnect", () => process.exit());
