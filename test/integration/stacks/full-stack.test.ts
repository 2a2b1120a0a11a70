// Frameworks that build a site, each with the example as its one route, on its own Node server.
import { cpSync, readFileSync } from "node:fs";
import { dirname, join, relative } from "node:path";
import { describe } from "vitest";
import { exampleProject, NODE, run, tool, write } from "./support/project.js";
import { endlessBodies, scenario } from "./support/scenario.js";
import { during, serve, serveRedis } from "./support/servers.js";

const project = exampleProject();
const redis = during(() => serveRedis(project));

/** Builds a site with no secrets and no Redis, as on a build server, then serves it. */
const site = ({ example, route, files, build, start }) =>
  during(async () => {
    const folder = join(project, example.replace(".ts", "-site"));
    for (const file of ["redis-receiver.js", "work.js"])
      cpSync(join(project, file), join(folder, "lib", file));
    const receiver = relative(dirname(route), "lib/redis-receiver.js");
    const code = readFileSync(join(project, example), "utf8").replace("./redis-receiver.js", receiver);
    write(folder, { "package.json": { type: "module" }, [route]: code, ...files });
    await run(folder, NODE, ...build);
    return serve(folder, [NODE, ...start], redis.variables);
  });

describe("SvelteKit", () => {
  const server = site({
    example: "sveltekit.ts",
    route: "src/routes/callbacks/+server.ts",
    files: {
      "tsconfig.json": {},
      "src/app.html": "<html><head>%sveltekit.head%</head><body><div>%sveltekit.body%</div></body></html>",
      "vite.config.js": `import adapter from "@sveltejs/adapter-node";
        import { sveltekit } from "@sveltejs/kit/vite";
        export default { plugins: [sveltekit({ adapter: adapter() })] };`,
    },
    build: [tool("vite"), "build"],
    start: ["build/index.js"],
  });
  scenario(server);
  // Past its own limit, SvelteKit takes a chunked body away from the route and drains it by itself.
  endlessBodies(server, ["Content-Length"]);
});

describe("Nuxt", () => {
  const server = site({
    example: "nuxt.ts",
    route: "server/routes/callbacks.ts",
    files: {
      "nuxt.config.js": `export default ${JSON.stringify({ telemetry: false, devtools: { enabled: false }, sourcemap: false })};`,
    },
    build: [tool("nuxt"), "build"],
    start: [".output/server/index.mjs"],
  });
  scenario(server);
  endlessBodies(server);
});

describe("Astro", () => {
  const server = site({
    example: "astro.ts",
    route: "src/pages/callbacks.ts",
    files: {
      "tsconfig.json": {},
      "astro.config.js": `import node from "@astrojs/node";
        // Bundled, because the version hoisted for the other frameworks is not Astro's.
        const vite = { resolve: { noExternal: ["cookie"] } };
        export default { adapter: node({ mode: "standalone" }), vite };`,
    },
    build: [tool("astro"), "build"],
    start: ["dist/server/entry.mjs"],
  });
  scenario(server);
  endlessBodies(server);
});

describe("React Router", () => {
  const server = site({
    example: "react-router.ts",
    route: "app/callbacks.ts",
    files: {
      // Without these two, its build would install them.
      "package.json": { type: "module", dependencies: { "@react-router/node": "*", isbot: "*" } },
      "tsconfig.json": {},
      "app/root.js": 'export { Outlet as default } from "react-router";',
      "app/routes.ts": `import { route } from "@react-router/dev/routes";
        export default [route("callbacks", "callbacks.ts")];`,
      "vite.config.js": `import { reactRouter } from "@react-router/dev/vite";
        export default { plugins: [reactRouter()] };`,
    },
    build: [tool("react-router"), "build"],
    start: [tool("react-router-serve"), "build/server/index.js"],
  });
  // Its server is Express, which adds the charset.
  scenario(server, { contentType: "application/json; charset=utf-8" });
  endlessBodies(server);
});
