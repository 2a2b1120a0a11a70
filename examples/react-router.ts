// Save as app/callbacks.ts, and add route("callbacks", "callbacks.ts") to app/routes.ts.
import { createFetchCallbackHandler } from "greatwait-receiver";
import type { ActionFunctionArgs } from "react-router";
import { receive } from "./redis-receiver.js";

const callbacks = createFetchCallbackHandler(receive);

// With no default export, this is a resource route: the answer goes out as it is.
export const action = ({ request }: ActionFunctionArgs) => callbacks(request);
