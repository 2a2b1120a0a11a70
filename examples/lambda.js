import { createLambdaCallbackHandler } from "greatwait-receiver";
import { receive } from "./redis-receiver.js";

// For API Gateway (REST or HTTP), a function URL or an Application Load Balancer.
export const handler = createLambdaCallbackHandler(receive);
