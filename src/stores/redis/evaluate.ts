import { toHex } from "../../protocol/signature.js";
import { CallbackError } from "../../support/errors.js";
import { isObject, messageOf } from "../../support/values.js";
import { parseJson, unexpectedReply } from "../shared/replies.js";
import type { Connection } from "./client.js";

/** Runs one of the scripts, and gives its result. */
export type Evaluate = (script: string, keys: string[], args: string[]) => Promise<Record<string, unknown>>;

/** Whether Redis replied with this error code. Upstash and some proxies put words of their own before it. */
export const hasErrorCode = (error: unknown, code: string): boolean =>
  messageOf(error)
    .replace(/^(Command failed: )?(ERR )?/, "")
    .startsWith(code);

const NEEDS =
  "EVAL, EVALSHA, TIME, MGET, MSET, DEL, PTTL, PERSIST, ZADD, ZREM and ZRANGEBYSCORE on the stores' keys";

/** Redis does not always say which command a script was denied. */
function explained(error: unknown): unknown {
  const message = messageOf(error);
  if (!/^(Command failed: )?(NOPERM|ERR (ACL failure|.*The user executing the script))/.test(message))
    return error;
  return new CallbackError("store_unavailable", `The Redis user needs ${NEEDS}. ${message}`, {
    cause: error,
  });
}

async function digestOf(script: string): Promise<string> {
  return toHex(await crypto.subtle.digest("SHA-1", new TextEncoder().encode(script)));
}

function resultIn(reply: unknown, tag: string): unknown {
  if (typeof reply !== "string" || !reply.startsWith(`${tag} `)) return undefined;
  return parseJson(reply.slice(tag.length));
}

/** Makes the function that runs scripts. Each is sent whole at first, and then by its digest. */
export function evaluatorOn({ name, send }: Connection): Evaluate {
  const digests = new Map<string, string>();
  let sent = 0;

  async function run(script: string, args: string[], key: string | undefined): Promise<unknown> {
    const digest = digests.get(script);
    if (digest === undefined) {
      const [reply, computed] = await Promise.all([send("eval", [script, ...args], key), digestOf(script)]);
      digests.set(script, computed);
      return reply;
    }
    try {
      return await send("evalsha", [digest, ...args], key);
    } catch (error) {
      if (!hasErrorCode(error, "NOSCRIPT")) throw error;
      return await send("eval", [script, ...args], key);
    }
  }

  return async (script, keys, args) => {
    // The reply must repeat the tag, so that one meant for another call is never believed.
    const tag = `greatwait-${++sent}`;
    let reply: unknown;
    try {
      reply = await run(script, [`${keys.length}`, ...keys, tag, ...args], keys[0]);
    } catch (error) {
      throw explained(error);
    }
    const result = resultIn(reply, tag);
    if (!isObject(result)) throw unexpectedReply(name, reply);
    return result;
  };
}
