// The Node middleware over loopback HTTP. Each server has a process, and this one sends the load.
import { join } from "node:path";
import { freePort, startListening } from "../../test/integration/support/processes.js";
import { deliveries } from "../support/deliveries.js";
import { posting } from "../support/load.js";
import { ratios } from "../support/measure.js";

const EXPRESS = "Express, `express.raw()` and standardwebhooks";
const OCTOKIT = "`@octokit/webhooks` middleware";

const race = ratios();
for (const [size, bytes, count] of [
  ["0.4 KB", 400, 15_000],
  ["64 KB", 64_000, 1000],
]) {
  const servers = [];
  async function contender(name, scheme = name) {
    const port = await freePort();
    servers.push(
      await startListening(port, process.execPath, [
        join(import.meta.dirname, "../servers/node.js"),
        name,
        `${port}`,
      ]),
    );
    return posting(port, deliveries(scheme, bytes), count);
  }
  const peers = { [EXPRESS]: await contender("standardwebhooks"), [OCTOKIT]: await contender("octokit") };
  await race(
    `Node middleware, ${size}`,
    { ours: await contender("ours", "greatwait"), ...peers },
    { [EXPRESS]: 2, [OCTOKIT]: 1 },
  );
  await race(`In Express, ${size}`, {
    ours: await contender("ours in Express", "greatwait"),
    [EXPRESS]: peers[EXPRESS],
  });
  await Promise.all(servers.map((server) => server.stop()));
}
