import { fileURLToPath } from "node:url";
import { createD1CallbackStores } from "../../../../dist/d1.js";
import { freePort } from "../../support/processes.js";
import { nodeBinary } from "../../support/programs.js";
import { scratchFolder, server } from "../../support/servers.js";

const HOST = fileURLToPath(new URL("host.js", import.meta.url));

/** A binding that passes each batch to the real one in `host.js`. The stacks test the stores inside a Worker. */
function bindingTo(port) {
  const statement = (sql, values) => ({ sql, values, bind: (...bound) => statement(sql, bound) });
  return {
    prepare: (sql) => statement(sql, []),
    async batch(statements) {
      const body = JSON.stringify(statements);
      const response = await fetch(`http://127.0.0.1:${port}`, { method: "POST", body });
      if (!response.ok) throw new Error(await response.text());
      return response.json();
    },
  };
}

async function startD1() {
  const [folder, port] = [scratchFolder(), await freePort()];
  const binding = bindingTo(port);
  return server({
    port,
    folder,
    command: [nodeBinary("24"), [HOST, `${port}`]],
    ready: () => binding.batch([binding.prepare("SELECT 1")]),
    // SIGKILL would leave the host's workerd behind.
    crashSignal: "SIGTERM",
  });
}

/** By name: how to open the stores from a spec. */
export const DRIVERS = {
  async "a D1 binding"({ port, prefix }) {
    const database = bindingTo(port);
    return {
      client: database,
      stores: createD1CallbackStores({ database, tablePrefix: prefix }),
      close() {},
    };
  },
};

/** By name: how to start each server, and its drivers. */
export const BACKENDS = { D1: { start: startD1, drivers: ["a D1 binding"], raceSize: 50 } };
