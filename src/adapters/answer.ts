import { checkFunctions } from "../options.js";
import { responseFor } from "../protocol/outcomes.js";
import type { CallbackReceive } from "../receiver.js";

/** Makes a `receive` that never rejects. A receiver does not, but a user's wrapper around one might. */
export function neverRejecting(receive: CallbackReceive): CallbackReceive {
  checkFunctions({ receive });
  return async (request) => {
    try {
      return await receive(request);
    } catch {
      return responseFor("handler_failed");
    }
  };
}
