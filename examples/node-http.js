import { createServer } from "node:http";
import { createNodeCallbackMiddleware } from "greatwait-receiver";
import { receive } from "./receiver.js";

const callbacks = createNodeCallbackMiddleware(receive);

createServer((request, response) => {
  if (request.url?.split("?")[0] === "/callbacks") callbacks(request, response);
  else response.writeHead(404).end();
}).listen(process.env.PORT ?? 3000);
