// Save as app/callbacks/route.ts.
import { createFetchCallbackHandler } from "greatwait-receiver";
import { receive } from "./redis-receiver.js";

export const POST = createFetchCallbackHandler(receive);
export const PUT = POST;
