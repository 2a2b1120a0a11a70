// The receiver that the servers' examples mount.
import {
  callbackKeysFromEnv,
  createCallbackReceiver,
  createInMemoryCallbackStores,
  createRotatingCallbackKeyResolver,
} from "greatwait-receiver";
import { work } from "./work.js";

export const receive = createCallbackReceiver({
  // One process only, and a restart forgets what finished. In production, use a store from docs/stores.md.
  ...createInMemoryCallbackStores(),
  resolveKey: createRotatingCallbackKeyResolver({ keys: callbackKeysFromEnv(process.env) }),
  handler: work,
  onEvent: console.log,
});
