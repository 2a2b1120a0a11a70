// A receiver for the limits tests, on the port given. The header `x-adapter: fetch` picks the Fetch adapter.
import { createServer } from "node:http";
import {
  createCallbackReceiver,
  createFetchCallbackHandler,
  createInMemoryCallbackStores,
  createNodeCallbackMiddleware,
} from "../../../dist/index.js";

const receive = createCallbackReceiver({
  ...createInMemoryCallbackStores(),
  resolveKey: () => process.env.GREATWAIT_ENDPOINT_SECRET,
  handler: (delivery) => delivery.data,
});
const middleware = createNodeCallbackMiddleware(receive);
const handle = createFetchCallbackHandler(receive);

createServer(async (request, response) => {
  if (request.headers["x-adapter"] !== "fetch") return middleware(request, response);
  const { method, headers } = request;
  const body = ReadableStream.from(request);
  const answer = await handle(new Request("http://localhost", { method, headers, body, duplex: "half" }));
  response.statusCode = answer.status;
  response.end(await answer.text());
}).listen({ port: process.argv[2], host: "127.0.0.1", backlog: 2000 });
