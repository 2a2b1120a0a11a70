import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { build } from "esbuild";
import { expect, it } from "vitest";
import { WITH_NODE_MODULES, WORKERS } from "../../stacks/support/servers.js";
import { freePort, until } from "../../support/processes.js";
import { nodeBinary } from "../../support/programs.js";
import { scratchFolder, server, startPostgres } from "../../support/servers.js";
import { useServer } from "../harness.js";
import { addressOf, column, range, usePool } from "./support.js";

const path = (name) => fileURLToPath(new URL(name, import.meta.url));

async function startWorker() {
  const [folder, port] = [scratchFolder(), await freePort()];
  const outfile = join(folder, "worker.js");
  const bundling = { bundle: true, format: "esm", conditions: ["workerd"], ...WITH_NODE_MODULES };
  await build({ entryPoints: [path("worker.js")], outfile, logLevel: "error", ...bundling });
  const host = [nodeBinary("24"), path("../../stacks/fixtures/workerd-host.js"), outfile, WORKERS[1].date];
  // SIGKILL would leave the host's workerd behind.
  return server({ port, folder, command: ["env", [`PORT=${port}`, ...host]], crashSignal: "SIGTERM" });
}

const postgres = useServer(startPostgres);
const worker = useServer(startWorker);

it.each(["pg", "postgres", "postgres3"])(
  "renews past a full %s pool in a Worker, then ends it and leaves no connection",
  async (driver) => {
    const body = JSON.stringify({ driver, options: { ...addressOf(postgres), max: 2 } });
    async function request() {
      const response = await fetch(`http://127.0.0.1:${worker.port}`, { method: "POST", body });
      return response.text();
    }
    expect(await Promise.all(range(5).map(request))).toEqual(Array(5).fill('{"renewed":true}'));

    const admin = await usePool(postgres, { max: 1 });
    const connections = "SELECT pid FROM pg_stat_activity WHERE backend_type = 'client backend'";
    await until(
      "the connections to close",
      async () => (await column(admin, connections)).length === 1,
      15_000,
    );
  },
);
