// One contender's HTTP server. Its arguments are the contender's name and a port.
import { createServer } from "node:http";
import { createNodeMiddleware, Webhooks } from "@octokit/webhooks";
import express from "express";
import { createNodeCallbackMiddleware } from "../../dist/index.js";
import { createReceiver, KEY, readData } from "../support/ours.js";
import { standardWebhooks } from "../support/peers.js";

const LISTENERS = {
  ours: () => createNodeCallbackMiddleware(createReceiver()),
  "ours in Express": () => express().post("/callbacks", LISTENERS.ours()),
  standardwebhooks: () =>
    express().post("/callbacks", express.raw({ type: "application/json" }), ({ body, headers }, response) => {
      standardWebhooks({ rawBody: body, headers });
      response.end();
    }),
  octokit() {
    const webhooks = new Webhooks({ secret: KEY.secret });
    webhooks.on("push", async ({ payload }) => readData(payload.data));
    return createNodeMiddleware(webhooks, { path: "/callbacks" });
  },
};

const [name, port] = process.argv.slice(2);
createServer(LISTENERS[name]()).listen(port, "127.0.0.1");
