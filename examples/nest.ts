import type { IncomingMessage, ServerResponse } from "node:http";
import { All, Controller, Module, Req, Res } from "@nestjs/common";
import { NestFactory } from "@nestjs/core";
import { createNodeCallbackMiddleware } from "greatwait-receiver";
import { receive } from "./receiver.js";

const callbacks = createNodeCallbackMiddleware(receive);

// Exempt this controller from any global guard: the signature is its authentication.
@Controller("callbacks")
class CallbacksController {
  @All()
  receive(@Req() request: IncomingMessage, @Res() response: ServerResponse) {
    return callbacks(request, response);
  }
}

@Module({ controllers: [CallbacksController] })
class AppModule {}

// Nest parses the body first; rawBody makes it keep the signed bytes.
const app = await NestFactory.create(AppModule, { rawBody: true });
await app.listen(process.env.PORT ?? 3000);
