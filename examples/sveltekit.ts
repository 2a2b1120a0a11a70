// Save as src/routes/callbacks/+server.ts.
import type { RequestHandler } from "@sveltejs/kit";
import { createFetchCallbackHandler } from "greatwait-receiver";
import { receive } from "./redis-receiver.js";

const callbacks = createFetchCallbackHandler(receive);

export const POST: RequestHandler = ({ request }) => callbacks(request);
export const PUT = POST;
