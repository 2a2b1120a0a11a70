// Our adapters over loopback HTTP on each runtime, with memory stores.
import { rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { buildSync } from "esbuild";
import { ROOT } from "../../test/integration/support/prepare.js";
import { freePort, startListening } from "../../test/integration/support/processes.js";
import { nodeBinary } from "../../test/integration/support/programs.js";
import { scratchFolder } from "../../test/integration/support/servers.js";
import { using } from "../support/backends.js";
import { SMALL_AND_LARGE, textDeliveries } from "../support/deliveries.js";
import { posting } from "../support/load.js";
import { microsOf, table } from "../support/measure.js";

const folder = scratchFolder();
buildSync({
  entryPoints: [join(ROOT, "bench/servers/fetch.js")],
  bundle: true,
  format: "esm",
  outfile: join(folder, "app.js"),
});

const TOOLS = join(ROOT, "test/integration/stacks/node_modules");
const tool = (name) => join(TOOLS, ".bin", name);
const node = (version) => () => [nodeBinary(version), join(ROOT, "bench/servers/node.js")];

function workerd(port, compatibilityDate) {
  const worker = `(modules = [(name = "app.js", esModule = embed "app.js")], compatibilityDate = "${compatibilityDate}")`;
  writeFileSync(
    join(folder, "config.capnp"),
    `using Workerd = import "/workerd/workerd.capnp";
    const config :Workerd.Config = (services = [(name = "app", worker = ${worker})],
      sockets = [(name = "http", address = "127.0.0.1:${port}", http = (), service = "app")]);`,
  );
  return [tool("workerd"), "serve", "config.capnp"];
}

const RUNTIMES = {
  "Node 20": node("20"),
  "Node 24": node("24"),
  "Node 26": node("26"),
  Bun: () => [tool("bun"), "app.js"],
  Deno: (port) => [join(TOOLS, "deno/deno"), "serve", "--host", "127.0.0.1", "--port", `${port}`, "app.js"],
  "workerd, Node compatibility": (port) => workerd(port, "2026-08-04"),
  "workerd, Web Crypto": (port) => workerd(port, "2025-01-01"),
};

const row = table("µs a callback, 32 in flight", ...Object.keys(SMALL_AND_LARGE));
for (const [name, commandFor] of Object.entries(RUNTIMES)) {
  const port = await freePort();
  const [program, ...args] = commandFor(port);
  const env = {
    ...process.env,
    PORT: port,
    NODE_ENV: "production",
    DO_NOT_TRACK: "1",
    DENO_NO_UPDATE_CHECK: "1",
  };
  await using(startListening(port, program, args, { cwd: folder, env }), async () => {
    const contenders = Object.values(SMALL_AND_LARGE).map((bytes) =>
      posting(port, textDeliveries(bytes), 32),
    );
    row(name, ...(await microsOf(contenders)));
  });
}
rmSync(folder, { recursive: true });
