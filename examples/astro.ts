// Save as src/pages/callbacks.ts, and keep redis-receiver.js out of that folder, where it would be a page.
import type { APIRoute } from "astro";
import { createFetchCallbackHandler } from "greatwait-receiver";
import { receive } from "./redis-receiver.js";

const callbacks = createFetchCallbackHandler(receive);

export const prerender = false;
export const ALL: APIRoute = ({ request }) => callbacks(request);
