import { serve } from "@hono/node-server";
import { createFetchCallbackHandler } from "greatwait-receiver";
import { Hono } from "hono";
import { receive } from "./receiver.js";

const callbacks = createFetchCallbackHandler(receive);

const app = new Hono();
// Above any middleware that reads the body.
app.all("/callbacks", (c) => callbacks(c.req.raw));
serve({ fetch: app.fetch, port: Number(process.env.PORT ?? 3000) });
