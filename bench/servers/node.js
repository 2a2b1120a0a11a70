// The Node middleware on a bare server.
import { createServer } from "node:http";
import { createNodeCallbackMiddleware } from "../../dist/index.js";
import { createReceiver } from "../support/ours.js";

createServer(createNodeCallbackMiddleware(createReceiver())).listen(process.env.PORT, "127.0.0.1");
