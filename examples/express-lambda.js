import express from "express";
import { createNodeCallbackMiddleware } from "greatwait-receiver";
import serverless from "serverless-http";
import { receive } from "./redis-receiver.js";

export const app = express();
// Above express.json(), which would use up the signed bytes, and above any login or CSRF check.
app.all("/callbacks", createNodeCallbackMiddleware(receive));
app.use(express.json());

export const handler = serverless(app);
