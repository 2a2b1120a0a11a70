import { join } from "node:path";
import { beforeAll, describe, expect, test } from "vitest";
import { until } from "../support/processes.js";
import { answer, send } from "./support/client.js";
import { occurrence } from "./support/greatwait.js";
import { exampleProject, NODE, STACKS, tool } from "./support/project.js";
import { scenario } from "./support/scenario.js";
import { during, serve, serveRedis } from "./support/servers.js";

const project = exampleProject();
const redis = during(() => serveRedis(project));

/** Serves an example with the variables that its host sets. */
const onHost = (variables, args, portVariable) =>
  during(() => serve(project, [NODE, ...args], { ...redis.variables, ...variables }, portVariable));

const LAMBDA = { AWS_LAMBDA_FUNCTION_NAME: "callbacks" };

describe("Cloud Functions framework", () => {
  const args = [tool("functions-framework"), "--source=cloud-functions.js", "--target=callbacks"];
  scenario(onHost({ K_SERVICE: "callbacks" }, args), { awaitsDeferred: true });
});

describe("Express on Cloud Run", () => {
  scenario(onHost({ K_SERVICE: "callbacks" }, ["express.js"]), { awaitsDeferred: true });
});

describe("Lambda", () => {
  const server = onHost(LAMBDA, ["lambda-gateway.js", "./lambda.js"]);
  const paths = ["/rest-api", "/rest-api-binary", "/http-api", "/function-url", "/alb", "/alb-multi-value"];
  describe.each(paths)("%s", (path) => scenario(server, { path, awaitsDeferred: true }));
});

describe.each([
  ["serverless-http", "./express-lambda.js"],
  ["serverless-express", "./serverless-express.js"],
])("Express on Lambda, with %s", (_, module) => {
  scenario(onHost(LAMBDA, ["lambda-gateway.js", module]), { awaitsDeferred: true });
});

describe("a Vercel Node function", () => {
  const devServer = join(STACKS, "node_modules/@vercel/node/dist/dev-server.mjs");
  // Vercel sets Lambda's variables too.
  const variables = { ...LAMBDA, VERCEL: "1", VERCEL_DEV_ENTRYPOINT: "vercel.js" };
  const server = onHost(variables, [devServer], "VERCEL_DEV_PORT");
  beforeAll(() => until("the function to load", () => server.output().includes("Dev server listening")));
  // The dev server's proxy fails on a chunked request before it reaches the function.
  scenario(server, { takesChunks: false });

  test("a body that is no JSON is refused for its signature, so Vercel has not parsed it", async () => {
    const { headers } = await (await occurrence()).sign();
    const response = await send(server.origin, { headers, rawBody: Buffer.from("{") });
    expect(response).toMatchObject(answer(401, "invalid_signature"));
  });
});

describe("Azure Functions' library", () => {
  scenario(onHost({ FUNCTIONS_WORKER_RUNTIME: "node" }, ["azure-host.js"]), { awaitsDeferred: true });
});
