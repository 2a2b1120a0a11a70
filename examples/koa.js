import { createNodeCallbackMiddleware } from "greatwait-receiver";
import Koa from "koa";
import { receive } from "./receiver.js";

const callbacks = createNodeCallbackMiddleware(receive);

const app = new Koa();
// Above any body parser, which would use up the signed bytes, and above any login or CSRF check.
app.use((context, next) => {
  if (context.path !== "/callbacks") return next();
  context.respond = false;
  return callbacks(context.req, context.res);
});
app.listen(process.env.PORT ?? 3000);
