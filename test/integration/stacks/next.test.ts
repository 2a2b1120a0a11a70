import { cpSync } from "node:fs";
import { join } from "node:path";
import { describe } from "vitest";
import { exampleProject, NODE, run, STACKS, tool, write } from "./support/project.js";
import { scenario } from "./support/scenario.js";
import { during, serve, serveRedis } from "./support/servers.js";

const project = exampleProject();
const redis = during(() => serveRedis(project));

const server = during(async () => {
  const site = join(project, "site");
  cpSync(join(project, "next-route.ts"), join(site, "app/callbacks/route.ts"));
  for (const file of ["redis-receiver.js", "work.js"])
    cpSync(join(project, file), join(site, "app/callbacks", file));
  cpSync(join(project, "next-edge-route.js"), join(site, "app/edge/route.js"));
  write(site, {
    "package.json": { type: "module" },
    "next.config.js": `export default ${JSON.stringify({ turbopack: { root: STACKS } })};`,
  });
  // With no secrets and no Redis, as on a build server.
  await run(site, NODE, tool("next"), "build");
  return serve(site, [NODE, tool("next"), "start", "--hostname", "127.0.0.1"], redis.variables);
});

describe("a Next.js route handler", () => scenario(server));
describe("Next.js's edge runtime", () => scenario(server, { path: "/edge" }));
