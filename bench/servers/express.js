// One side's Express server. Its argument is `{ side, store, spec, port }` as JSON.
import express from "express";
import { createNodeCallbackMiddleware } from "../../dist/index.js";
import { openStores } from "../support/backends.js";
import { ONCE } from "../support/once.js";
import { createReceiver } from "../support/ours.js";
import { standardWebhooks } from "../support/peers.js";

const { side, store, spec, port } = JSON.parse(process.argv[2]);
const opened = await openStores(spec);
const app = express();

if (side === "ours") {
  app.post("/callbacks", createNodeCallbackMiddleware(createReceiver(opened.stores)));
} else {
  const once = await ONCE[store](opened);
  app.post("/callbacks", express.raw({ type: "application/json" }), async ({ body, headers }, response) => {
    await once(standardWebhooks({ rawBody: body, headers }));
    response.end();
  });
}
app.listen(port, "127.0.0.1");
