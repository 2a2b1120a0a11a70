import { http } from "@google-cloud/functions-framework";
import { createNodeCallbackMiddleware } from "greatwait-receiver";
import { receive } from "./redis-receiver.js";

http("callbacks", createNodeCallbackMiddleware(receive));
