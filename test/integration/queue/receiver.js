// A strict receiver that hands all of its work to BullMQ.
import { createServer } from "node:http";
import { Queue } from "bullmq";
import {
  callbackKeysFromEnv,
  createCallbackReceiver,
  createNodeCallbackMiddleware,
  createRotatingCallbackKeyResolver,
} from "../../../dist/index.js";
import { connection, leaseMs, stores } from "./member.js";

const queue = new Queue("work", { connection, defaultJobOptions: { attempts: 3, backoff: 200 } });

const receive = createCallbackReceiver({
  ...stores,
  resolveKey: createRotatingCallbackKeyResolver({ keys: callbackKeysFromEnv(process.env) }),
  strictOnceOnly: true,
  leaseMs,
  async handler({ defer, data, completion, deliveryId }) {
    defer();
    const job = { plan: data, completion };
    await queue.add("work", job, { jobId: deliveryId });
    if (data.queuedTwice) await queue.add("work", job, { jobId: `${deliveryId}-copy` });
  },
});

createServer(createNodeCallbackMiddleware(receive)).listen(process.env.PORT, "127.0.0.1");
