// deno run --allow-net --allow-env deno.js
import { createFetchCallbackHandler } from "greatwait-receiver";
import { receive } from "./receiver.js";

const callbacks = createFetchCallbackHandler(receive);

Deno.serve({ port: Number(Deno.env.get("PORT") ?? 3000) }, (request) =>
  new URL(request.url).pathname === "/callbacks" ? callbacks(request) : new Response(null, { status: 404 }),
);
