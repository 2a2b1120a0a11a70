import { once } from "node:events";
import { createServer } from "node:http";
import { createNodeCallbackMiddleware } from "greatwait-receiver";
import { receive } from "../receiver.js";

const server = createServer(createNodeCallbackMiddleware(receive)).listen(process.env.PORT ?? 3000);

await once(process, "SIGTERM");
// Keep this under the time that your host allows before it kills the process.
const signal = AbortSignal.timeout(Number(process.env.SHUTDOWN_MS ?? 25_000));
try {
  // Requests first, so that no new work can start; then deferred work, which has no connection.
  await once(server.close(), "close", { signal });
  await receive.drain({ signal });
  // Close the stores' database client here, and no earlier.
  process.exit(0);
} catch {
  console.error("Stopped with work unfinished. Greatwait will retry it.");
  process.exit(1);
}
