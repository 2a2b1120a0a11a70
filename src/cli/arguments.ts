import { parseArgs } from "node:util";
import { isAttempt } from "../protocol/envelope.js";
import { keyText } from "../protocol/keys.js";
import { checkOption } from "../support/options.js";
import { messageOf } from "../support/values.js";
import { checkKeyId, checkOccurrenceId } from "../testing/sender/limits.js";
import { randomId } from "../testing/sender/sign.js";
import type { TestKey } from "../testing/sender/signing-keys.js";
import { type Endpoint, readMethod, readUrl } from "../testing/sender/transport.js";
import type { SendOptions } from "./send.js";

const SEND_OPTIONS = {
  "occurrence-id": { type: "string" },
  redelivery: { type: "boolean" },
  attempt: { type: "string" },
  deadline: { type: "string" },
} as const;

const OPTIONS = {
  ...SEND_OPTIONS,
  data: { type: "string" },
  method: { type: "string" },
  timeout: { type: "string" },
  json: { type: "boolean" },
  help: { type: "boolean", short: "h" },
  version: { type: "boolean", short: "v" },
} as const;

/** Splits the command line into options and the rest. Throws on an unknown or incomplete option. */
export function parseCommandLine(args: string[]) {
  try {
    return parseArgs({ args, options: OPTIONS, allowPositionals: true });
  } catch (error) {
    // Node's first sentence names the fault. The rest is advice that does not apply here.
    throw new Error(`${messageOf(error).split(/\.\s/)[0]}. See --help.`);
  }
}

type CommandLine = ReturnType<typeof parseCommandLine>;

function readSeconds(text: string, name: string, max: number): number {
  const seconds = Number(text);
  checkOption(seconds > 0 && seconds <= max, name, `a number of seconds, above 0 and at most ${max}`);
  return Math.ceil(seconds * 1000);
}

/** The command, and the receiver that it is aimed at. */
export function readCommand({ positionals, values }: CommandLine): {
  command: "send" | "check";
  endpoint: Endpoint;
} {
  const [word, url, ...extra] = positionals;
  const command = word?.toLowerCase();
  checkOption(command === "send" || command === "check", "The command", "send or check. See --help");
  if (extra.length) throw new Error(`${command} takes one URL. Put quotes around a value that has spaces.`);
  const misplaced = command === "check" && Object.keys(SEND_OPTIONS).find((name) => name in values);
  if (misplaced) throw new Error(`--${misplaced} is an option of send, not of check.`);
  const endpoint = {
    url: readUrl(url, `The argument of ${command}`),
    method: readMethod(values.method ?? "POST", "--method"),
    // Node's fetch stops waiting by itself after 300 s.
    timeoutMs: readSeconds(values.timeout ?? "30", "--timeout", 300),
  };
  return { command, endpoint };
}

/** The options that only `send` has. */
export function readSendOptions({ values }: CommandLine): SendOptions {
  const { redelivery = false, deadline = "60" } = values;
  const occurrenceId = values["occurrence-id"]?.trim() ?? randomId("occ");
  checkOccurrenceId(occurrenceId, "--occurrence-id");
  const attempt = Number(values.attempt ?? (redelivery ? 2 : 1));
  checkOption(isAttempt(attempt), "--attempt", "an integer from 1");
  return { occurrenceId, attempt, redelivery, deadlineMs: readSeconds(deadline, "--deadline", 86_400) };
}

/** The signing key. It never comes from an argument, which other users and the shell's history could see. */
export function readEnvironmentKey(env: NodeJS.ProcessEnv): TestKey {
  const read = (name: string) => {
    const text = keyText(env[name]);
    checkOption(text, name, "set in the environment, to the value that the receiver has");
    return text;
  };
  const id = read("GREATWAIT_ENDPOINT_KEY_ID");
  checkKeyId(id, "GREATWAIT_ENDPOINT_KEY_ID");
  return { id, secret: read("GREATWAIT_ENDPOINT_SECRET") };
}
