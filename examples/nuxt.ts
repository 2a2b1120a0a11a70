// Save as server/routes/callbacks.ts, and keep redis-receiver.js out of that folder, where it would be a route.
import { createFetchCallbackHandler } from "greatwait-receiver";
import { defineEventHandler, toWebRequest } from "h3";
import { receive } from "./redis-receiver.js";

const callbacks = createFetchCallbackHandler(receive);

export default defineEventHandler((event) => callbacks(toWebRequest(event)));
