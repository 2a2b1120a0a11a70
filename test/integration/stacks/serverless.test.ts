import { describe } from "vitest";
import { exampleProject, NODE, tool } from "./support/project.js";
import { scenario } from "./support/scenario.js";
import { during, serve, serveRedis } from "./support/servers.js";

const project = exampleProject();
const redis = during(() => serveRedis(project));

describe("Cloud Functions framework", () => {
  const command = [NODE, tool("functions-framework"), "--source=cloud-functions.js", "--target=callbacks"];
  const server = during(() => serve(project, command, redis.variables));
  scenario(server, { awaitsDeferred: true });
});

describe("Lambda", () => {
  const server = during(() => serve(project, [NODE, "lambda-gateway.js"], redis.variables));
  const paths = ["/rest-api", "/rest-api-binary", "/http-api", "/function-url", "/alb", "/alb-multi-value"];
  describe.each(paths)("%s", (path) => scenario(server, { path, awaitsDeferred: true }));
});
