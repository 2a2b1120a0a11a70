import { app } from "@azure/functions";
import { createFetchCallbackHandler } from "greatwait-receiver";
import { receive } from "./redis-receiver.js";

app.http("callbacks", {
  methods: ["POST", "PUT"],
  // The signature is the authentication.
  authLevel: "anonymous",
  handler: createFetchCallbackHandler(receive),
});
