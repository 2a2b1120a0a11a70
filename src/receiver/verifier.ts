import { deliveryClaimCall, finishClaims, releaseClaims } from "../claims/held-claims.js";
import { claimId } from "../claims/ids.js";
import { accessTo, newOwner } from "../claims/store-access.js";
import type { CallbackEnvelope } from "../protocol/envelope.js";
import type { Outcome } from "../protocol/outcomes.js";
import type { CallbackRequest } from "../protocol/request.js";
import { type CallbackOutcomeCode, STATUS } from "../support/codes.js";
import { authenticate } from "./authenticate.js";
import { claimOrRefuse } from "./refusals.js";
import { type CallbackVerifierOptions, verifierSettings } from "./settings.js";

/** A verifier's verdict. Duplicates are not `ok`, though their `status` may be 200. */
export type CallbackVerification =
  | {
      ok: true;
      envelope: CallbackEnvelope;
      deliveryId: string;
      /** Records the delivery as finished, so that a replay gets `duplicate_delivery`. */
      finish(): Promise<void>;
      /** Gives the delivery up, so that a replay is verified afresh. */
      release(): Promise<void>;
    }
  | { ok: false; code: CallbackOutcomeCode; status: number; message: string };

const refused = ({ code, message }: Outcome): CallbackVerification => ({
  ok: false,
  code,
  status: STATUS[code],
  message,
});

/**
 * The receiver's first half alone. It stops forgeries and replays, but not retries: those have a new
 * delivery id, so running an occurrence once is left to the caller.
 *
 * @example
 * const verdict = await createCallbackVerifier({ resolveKey, replay })({ rawBody, headers });
 * if (!verdict.ok) return verdict.status;
 * try {
 *   await work(verdict.envelope);
 * } catch {
 *   await verdict.release();
 *   return 500;
 * }
 * await verdict.finish();
 * return 200;
 */
export function createCallbackVerifier(
  options: CallbackVerifierOptions,
): (request: CallbackRequest) => Promise<CallbackVerification> {
  const settings = verifierSettings(options ?? {});
  return async (request) => {
    // 1 to 7. Prove that the delivery is genuine.
    const access = accessTo(settings, settings.onEvent, settings.storeTimeoutMs);
    const authentic = await authenticate(request, settings, access);
    if (!authentic.ok) return refused(authentic);

    // 8. Claim the delivery id.
    const { envelope, deliveryId } = authentic;
    const call = deliveryClaimCall(claimId(settings.namespace, deliveryId), newOwner(access));
    const refusal = await claimOrRefuse(access, call);
    if (refusal) return refused(refusal);
    return {
      ok: true,
      envelope,
      deliveryId,
      finish: () => finishClaims(access, call),
      release: () => releaseClaims(access, call),
    };
  };
}
