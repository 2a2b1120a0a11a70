// A Fetch server for Bun, Deno and workerd. The request's signature scheme picks the contender.
import { Webhook } from "standardwebhooks";
import { createFetchCallbackHandler } from "../../dist/index.js";
import { createReceiver, KEY, readData } from "../support/ours.js";

const ours = createFetchCallbackHandler(createReceiver());
const webhook = new Webhook(KEY.secret);

async function theirs(request) {
  readData(webhook.verify(await request.text(), Object.fromEntries(request.headers)).data);
  return new Response("ok");
}

export default {
  hostname: "127.0.0.1",
  fetch: (request, ...rest) => (request.headers.has("webhook-id") ? theirs(request) : ours(request, ...rest)),
};
