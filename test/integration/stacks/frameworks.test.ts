import { cpSync, mkdirSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { build } from "esbuild";
import { describe, expect, test } from "vitest";
import { exampleProject, NODE, STACKS } from "./support/project.js";
import { endlessBodies, scenario } from "./support/scenario.js";
import { during, serve } from "./support/servers.js";

const project = exampleProject();

function otherRoutesParseJson(server) {
  test("the other routes still get parsed JSON", async () => {
    const headers = { "content-type": "application/json" };
    const response = await fetch(`${server.origin}/echo`, { method: "POST", headers, body: '{ "a": 1 }' });
    expect(await response.text()).toBe('{"a":1}');
  });
}

describe.each([
  ["Express 4", "express4"],
  ["Express 5", "express"],
])("%s", (_, installedAs) => {
  const server = during(() => {
    const folder = join(project, `with-${installedAs}`);
    mkdirSync(join(folder, "node_modules"), { recursive: true });
    symlinkSync(join(STACKS, "node_modules", installedAs), join(folder, "node_modules", "express"));
    for (const file of ["express.js", "receiver.js", "work.js"])
      cpSync(join(project, file), join(folder, file));
    return serve(folder, [NODE, "express.js"]);
  });
  scenario(server);
  otherRoutesParseJson(server);
});

describe("Fastify", () => {
  const server = during(() => serve(project, [NODE, "fastify.js"]));
  scenario(server);
  otherRoutesParseJson(server);
});

describe("Hono", () => {
  const server = during(() => serve(project, [NODE, "hono.js"]));
  scenario(server);
  endlessBodies(server);
});

describe("Koa", () => {
  scenario(during(() => serve(project, [NODE, "koa.js"])));
});

describe("NestJS", () => {
  const server = during(async () => {
    const tsconfigRaw = { compilerOptions: { experimentalDecorators: true } };
    await build({ entryPoints: [join(project, "nest.ts")], outdir: project, tsconfigRaw });
    return serve(project, [NODE, "nest.js"]);
  });
  scenario(server, { refusesLargeBodies: true });
});
