// Save as api/callbacks.js, and keep redis-receiver.js out of that folder, where it would be a function.
import { createNodeCallbackMiddleware } from "greatwait-receiver";
import { receive } from "./redis-receiver.js";

export default createNodeCallbackMiddleware(receive);
