import { responseFor } from "../protocol/outcomes.js";
import type { CallbackRequest } from "../protocol/request.js";
import type { CallbackReceive } from "../receiver/receiver.js";
import { CallbackError } from "../support/errors.js";
import { checkFunctions } from "../support/options.js";

/** Makes a `receive` that always answers. A receiver does, but a user's wrapper might throw or give nothing. */
export function neverRejecting(receive: CallbackReceive): CallbackReceive {
  checkFunctions({ receive });
  return async (request) => {
    try {
      const response = await receive(request);
      if (response.status) return response;
    } catch {
      // The wrapper's error has nowhere to go: the hooks belong to the receiver.
    }
    return responseFor("handler_failed");
  };
}

/** Stands for a request that an adapter cannot read, so that the answer is 500 and the event has the cure. */
export const NOT_A_REQUEST: CallbackRequest = {
  headers: {},
  rawBody() {
    throw new CallbackError(
      "body_already_read",
      "Pass the Request itself, such as event.request or c.req.raw.",
    );
  },
};
