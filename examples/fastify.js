import Fastify from "fastify";
import { createNodeCallbackMiddleware } from "greatwait-receiver";
import { receive } from "./receiver.js";

const callbacks = createNodeCallbackMiddleware(receive);

const app = Fastify();
// A plugin of its own, so that only this route's body is left unparsed.
app.register(async (scope) => {
  scope.removeAllContentTypeParsers();
  scope.addContentTypeParser("*", (_request, _body, done) => done(null));
  scope.all("/callbacks", (request, reply) => callbacks(request.raw, reply.hijack().raw));
});

app.post("/echo", async (request) => request.body);
await app.listen({ host: "0.0.0.0", port: Number(process.env.PORT ?? 3000) });
