// The Fetch handler over loopback HTTP on the other runtimes.
import { rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { buildSync } from "esbuild";
import { ROOT } from "../../test/integration/support/prepare.js";
import { freePort, startListening } from "../../test/integration/support/processes.js";
import { scratchFolder } from "../../test/integration/support/servers.js";
import { deliveries } from "../support/deliveries.js";
import { posting } from "../support/load.js";
import { ratios } from "../support/measure.js";

const folder = scratchFolder();
buildSync({
  entryPoints: [join(ROOT, "bench/servers/fetch.js")],
  bundle: true,
  format: "esm",
  outfile: join(folder, "app.js"),
});

function workerd(port, compatibilityDate) {
  const worker = `(modules = [(name = "app.js", esModule = embed "app.js")], compatibilityDate = "${compatibilityDate}")`;
  writeFileSync(
    join(folder, "config.capnp"),
    `using Workerd = import "/workerd/workerd.capnp";
    const config :Workerd.Config = (services = [(name = "app", worker = ${worker})],
      sockets = [(name = "http", address = "127.0.0.1:${port}", http = (), service = "app")]);`,
  );
  return ["workerd", "serve", "config.capnp"];
}

const RUNTIMES = {
  Bun: () => ["bun", "app.js"],
  Deno: (port) => ["deno", "serve", "--host", "127.0.0.1", "--port", `${port}`, "app.js"],
  "workerd, Node compatibility": (port) => workerd(port, "2026-08-04"),
  "workerd, Web Crypto": (port) => workerd(port, "2025-01-01"),
};

const race = ratios();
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
  const binary = join(
    ROOT,
    "test/integration/stacks/node_modules",
    { deno: "deno/deno" }[program] ?? `.bin/${program}`,
  );
  const server = await startListening(port, binary, args, { cwd: folder, env });
  for (const [size, bytes, count] of [
    ["1.1 KB", 1100, 4000],
    ["41 KB", 41_000, 500],
  ]) {
    const contender = (scheme) => posting(port, deliveries(scheme, bytes, { shape: "text" }), count);
    await race(`${name}, ${size}`, {
      ours: contender("greatwait"),
      standardwebhooks: contender("standardwebhooks"),
    });
  }
  await server.stop();
}
rmSync(folder, { recursive: true });
