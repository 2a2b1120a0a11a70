import type { IncomingMessage, ServerResponse } from "node:http";
import { All, Controller, Module, Req, Res } from "@nestjs/common";
import { NestFactory } from "@nestjs/core";
import {
  createCallbackReceiver,
  createInMemoryCallbackStores,
  createNodeCallbackMiddleware,
  createRotatingCallbackKeyResolver,
} from "greatwait-receiver";
import { work } from "./work.js";

const { env } = process;
const keys = {
  current: { id: env.GREATWAIT_ENDPOINT_KEY_ID, secret: env.GREATWAIT_ENDPOINT_SECRET },
  next: {
    id: env.GREATWAIT_ENDPOINT_NEXT_KEY_ID,
    secret: env.GREATWAIT_ENDPOINT_NEXT_SECRET,
    overlapEndsAt: env.GREATWAIT_ENDPOINT_OVERLAP_ENDS_AT,
  },
};
const receive = createCallbackReceiver({
  // One process only, and a restart forgets what finished. In production, use a store from docs/stores.md.
  ...createInMemoryCallbackStores(),
  resolveKey: createRotatingCallbackKeyResolver({ keys }),
  handler: work,
  onEvent: console.log,
});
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
await app.listen(env.PORT ?? 3000);
